"""Builds the native libraries with CMake, for a checkout, a wheel or the cache alike."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zlib
from collections.abc import Mapping
from pathlib import Path

from . import codegen, toolchain
from .codegen.schemas import TORCH
from .library import BINDINGS, SOURCES, STAMP, identity
from .system import host

_PROGRAMS = [
    name + host.PROGRAM_SUFFIX for name in ("compile_programs", "count_devices", "try_recipe")
]
_BYTES_PER_JOB = 2 << 30


def configure(work: Path, pythons: Mapping[str, str]) -> None:
    """`pythons` maps each file name of the bindings to the folder of that Python's headers."""
    generated = codegen.generate(SOURCES, work / "generated")
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_MAKE_PROGRAM": toolchain.program("ninja").as_posix(),
        "TORCH": TORCH.as_posix(),
        "TORCH_BUILD": zlib.crc32(identity().encode()),
        "GENERATED": ";".join(path.name for path in generated),
        "BINDINGS": ";".join(pythons),
        "PYTHON_INCLUDES": ";".join(Path(folder).as_posix() for folder in pythons.values()),
    }
    command = [toolchain.program("cmake"), "-S", SOURCES / "backend", "-B", work, "-G", "Ninja"]
    arguments = [*map(str, command), *(f"-D{name}={value}" for name, value in settings.items())]
    # CMake reads these variables only when it has no cache.
    wanted = repr([*arguments, *map(os.environ.get, ("CXX", "CXXFLAGS", "LDFLAGS"))]).encode()
    record = work / "configured_as.txt"
    if record.exists() and record.read_bytes() == wanted:
        return
    record.unlink(missing_ok=True)
    (work / "CMakeCache.txt").unlink(missing_ok=True)
    done = subprocess.run(arguments, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise toolchain.BuildError(f"torch-ocl cannot build its library.\n{done.stderr.strip()}")
    record.write_bytes(wanted)


def _jobs() -> str:
    cores, memory = host.cores_and_memory()
    return os.environ.get("MAX_JOBS") or str(max(1, min(cores, memory // _BYTES_PER_JOB)))


def build(target: Path, work: Path, pythons: Mapping[str, str] | None = None) -> None:
    """Leaves the library, its bindings, and the programs that it starts, in `target`."""
    toolchain.check()
    pythons = pythons or {BINDINGS: sysconfig.get_path("include")}
    configure(work, pythons)
    command = [str(toolchain.program("ninja")), "-C", str(work), "-j", _jobs()]
    # Progress goes to stderr, as the output of the program that imports us may be data.
    if subprocess.run(command, stdout=sys.__stderr__, check=False).returncode:
        raise toolchain.BuildError("torch-ocl did not build: see the compiler's message above")
    target.mkdir(parents=True, exist_ok=True)
    (target / STAMP).unlink(missing_ok=True)
    for name in (host.CORE, *pythons, *_PROGRAMS):
        # Replaced, not overwritten, as a running process may have it mapped.
        Path(shutil.copy2(work / name, target / f"{name}.new")).replace(target / name)
    (target / STAMP).write_text("".join(map(identity, pythons)))
