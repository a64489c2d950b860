"""Hands the native build to tools/build.py; everything else is in pyproject.toml."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


class BuildWithNinja(build_ext):
    def run(self) -> None:
        sys.path.insert(0, str(ROOT))
        from tools.build import build

        build((ROOT if self.inplace else Path(self.build_lib)) / "torch_ocl")


setup(ext_modules=[Extension("torch_ocl._C", [])], cmdclass={"build_ext": BuildWithNinja})
