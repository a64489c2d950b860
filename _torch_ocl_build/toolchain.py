"""The programs that the build needs, and which package provides each."""

import importlib
import os
import re
import shutil
from pathlib import Path

from .declarations import torch_version
from .system import host

_OLDEST_TORCH = (2, 11)
# Where a tool's Python package keeps it. The environment's own programs may not be on the PATH.
_FOLDER_NAMES = {"ninja": "BIN_DIR", "cmake": "CMAKE_BIN_DIR"}


class BuildError(ImportError):
    pass


def program(name: str) -> Path:
    try:
        folder = getattr(importlib.import_module(name), _FOLDER_NAMES[name])
    except (ImportError, AttributeError):
        raise BuildError(
            f"torch-ocl needs {name} to build its library: `pip install {name}`."
        ) from None
    return Path(folder, name + host.PROGRAM_SUFFIX)


def check() -> None:
    """backend/CMakeLists.txt checks the compiler's version and the headers."""
    version, _ = torch_version()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_TORCH:
        oldest = ".".join(map(str, _OLDEST_TORCH))
        raise BuildError(f"torch-ocl needs torch {oldest} or newer, but this is torch {version}.")
    compiler = os.environ.get("CXX", "").strip() or host.COMPILER
    if not (shutil.which(compiler) or shutil.which(compiler.split()[0])):
        raise BuildError(
            f"To build its library, torch-ocl needs a C++20 compiler as '{compiler}' "
            f"({host.COMPILER_ADVICE})."
        )
