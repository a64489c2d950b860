"""Puts the native sources in the package, and builds them if torch is at hand.

An isolated build sees no torch, and must not fetch one that may differ from the user's. Its wheel
has only the sources, which the first `import torch_ocl` builds.
"""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT))


class WithSources(build_py):
    def run(self) -> None:
        from _torch_ocl_build.library import SOURCE_FOLDERS

        shutil.rmtree(self.build_lib, ignore_errors=True)  # an earlier build's files may be stale
        super().run()
        for name in () if self.editable_mode else SOURCE_FOLDERS:
            shutil.copytree(ROOT / name, Path(self.build_lib, "_torch_ocl_build/sources", name))


class BuildWithCMake(build_ext):
    def run(self) -> None:
        from _torch_ocl_build.native import build

        build((ROOT if self.inplace else Path(self.build_lib)) / "torch_ocl", ROOT / "build/native")


setup(
    ext_modules=[Extension("torch_ocl._C", [])] if find_spec("torch") and find_spec("yaml") else [],
    cmdclass={"build_py": WithSources, "build_ext": BuildWithCMake},
)
