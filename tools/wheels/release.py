"""Builds the library for the first torch on the path, with bindings for each of some Pythons."""

import argparse
import subprocess
from pathlib import Path

from _torch_ocl_build import library, native, toolchain
from _torch_ocl_build.declarations import torch_folder

_DESCRIBE = """
import sysconfig
print(sysconfig.get_config_var("EXT_SUFFIX"), sysconfig.get_path("include"))
"""


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def headers_read(work: Path) -> list[str]:
    """Those of torch's that the compiler opened.

    One header stands for the thousands in ATen/ops, which are generated from the same schemas.
    """
    include = torch_folder() / "include"
    lines = _output(toolchain.program("ninja"), "-C", work, "-t", "deps").splitlines()
    paths = {(work / line.strip()).resolve() for line in set(lines) if line.startswith(" ")}
    inside = (path for path in paths if path.is_relative_to(include.resolve()))
    names = {path.relative_to(include.resolve()).as_posix() for path in inside}
    assert "ATen/core/TensorBody.h" in names, "ninja did not record torch's headers"
    kept = {name for name in names if not name.startswith("ATen/ops/")}
    return sorted({*kept, "ATen/RegistrationDeclarations.h"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("pythons", nargs="+")
    args = parser.parse_args()
    facts = (_output(python, "-c", _DESCRIBE).strip().split(" ", 1) for python in args.pythons)
    native.build(args.target, args.work, {f"_C{suffix}": folder for suffix, folder in facts})
    library.share(args.target, headers_read(args.work))


if __name__ == "__main__":
    main()
