"""`python -m _torch_ocl_build [TARGET WORK]` builds a checkout: in place, unless told where."""

import sys
from pathlib import Path

from .library import SOURCES
from .native import build
from .toolchain import BuildError

if __name__ == "__main__":
    folders = [Path(name).absolute() for name in sys.argv[1:]]
    target, work = folders or [SOURCES / "torch_ocl", SOURCES / "build/native"]
    try:
        build(target, work)
    except BuildError as error:
        sys.exit(str(error))
