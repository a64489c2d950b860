"""Has Clang check all the C++ as for Windows, against the first torch on the path.

There, `long` has 32 bits, paths are wide, and torch's classes are imported from DLLs. Nothing is
linked, since torch's Windows libraries take Microsoft's standard library.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from _torch_ocl_build import native
from _torch_ocl_build.library import SOURCES

WORK = SOURCES / "build/windows/sources"


def _passes(entry: dict[str, str]) -> bool:
    command = [*shlex.split(entry["command"]), "-fsyntax-only", "-pedantic-errors"]
    return subprocess.run(command, cwd=entry["directory"], check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("include", help="the folder of the Windows Python's headers")
    os.environ["CMAKE_TOOLCHAIN_FILE"] = str(SOURCES / "tests/windows/clang.cmake")
    native.configure(WORK, {"_C.pyd": parser.parse_args().include})
    entries = json.loads((WORK / "compile_commands.json").read_bytes())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(_passes, entries))
    print(f"{passed} of {len(entries)} batches of files are valid C++ for Windows.")
    return int(not entries or passed < len(entries))


if __name__ == "__main__":
    sys.exit(main())
