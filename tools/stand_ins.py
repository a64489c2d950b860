"""Builds the OpenCL loader of tests/stand_ins, which passes a CPU driver off as GPUs' drivers."""

import subprocess
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "tests/stand_ins"
# Clover also has a stand-in, which can run nothing.
WORKING = ("rocm", "amd-windows", "arc", "intel-integrated", "rusticl", "apu", "mali", "nvidia")


def build_loader(folder: Path) -> Path:
    """The library for TORCH_OCL_LOADER. It reads the variables OCL_STAND_INS and FAULT."""

    def link(name: str, sources: list[str], below: Path | str) -> Path:
        flags = ["-std=c++20", "-shared", "-fPIC", "-Wl,--no-as-needed"]
        files = [SOURCES / source for source in sources]
        subprocess.run(["c++", *flags, *files, "-o", folder / name, below, "-ldl"], check=True)
        return folder / name

    drivers = link(
        "libstand_ins.so", ["identity.cpp", "limits.cpp", "division.cpp"], "-l:libOpenCL.so.1"
    )
    return link("libfaulty.so", ["faults.cpp"], drivers)
