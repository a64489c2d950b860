"""The tools and headers that the build needs, and which package provides each."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig

from .library import identity

_OLDEST_TORCH = (2, 11)
_PACKAGES = "{} on Debian and Ubuntu, {} on Fedora"


class BuildError(ImportError):
    pass


def compiler() -> str:
    return os.environ.get("CXX") or "c++"


def ninja() -> str:
    own = importlib.import_module("ninja").BIN_DIR if importlib.util.find_spec("ninja") else ""
    if found := shutil.which("ninja", path=own) or shutil.which("ninja"):
        return found
    raise BuildError("torch-ocl needs ninja to build its library: `pip install ninja`.")


def _compiles(code: str) -> bool:
    flags = ["-std=c++20", "-fsyntax-only", "-isystem", sysconfig.get_path("include")]
    command = [*shlex.split(compiler()), *shlex.split(os.environ.get("CXXFLAGS", "")), *flags]
    try:
        done = subprocess.run(
            [*command, "-x", "c++", "-"], input=code.encode(), capture_output=True
        )
    except OSError:
        return False
    return done.returncode == 0


def check() -> None:
    if sys.platform == "win32":
        raise BuildError("torch-ocl cannot build its library on Windows yet.")
    version = identity().split()[1]
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_TORCH:
        oldest = ".".join(map(str, _OLDEST_TORCH))
        raise BuildError(f"torch-ocl needs torch {oldest} or newer, but this is torch {version}.")
    if not _compiles("#include <span>\nstd::span<int> numbers;"):
        missing = [f"a C++20 compiler as '{compiler()}' ({_PACKAGES.format('g++', 'gcc-c++')})"]
    else:
        missing = [
            f"{header} ({_PACKAGES.format(*packages)})"
            for header, packages in {
                "CL/cl.h": ("opencl-c-headers", "opencl-headers"),
                "Python.h": ("python3-dev", "python3-devel"),
            }.items()
            if not _compiles(f"#include <{header}>")
        ]
    if missing:
        raise BuildError(f"To build its library, torch-ocl needs {' and '.join(missing)}.")
