"""Builds the OpenCL loader of tests/stand_ins, which passes for GPUs' drivers.

It runs their kernels on a CPU driver, or in its idle mode only notes them.
"""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "tests/stand_ins"
BUILT = Path(__file__).parents[1] / "build/stand_ins"
# Clover also has a stand-in, which can run nothing.
WORKING = ("rocm", "amd-windows", "arc", "intel-integrated", "rusticl", "apu", "mali", "nvidia")


def _link(name: str, sources: list[str], *below: Path | str) -> Path:
    """Builds a library, unless it is newer than every source. Processes may do so at once."""
    library = BUILT / name
    changed = max(path.stat().st_mtime for path in SOURCES.iterdir())
    if not library.exists() or library.stat().st_mtime < changed:
        BUILT.mkdir(parents=True, exist_ok=True)
        compiler = ["cc", "-w"] if sources[0].endswith(".c") else ["c++", "-std=c++20"]
        unfinished = library.with_suffix(f".{os.getpid()}")
        flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", "-o", str(unfinished)]
        inputs = [*(SOURCES / source for source in sources), *below, "-ldl"]
        subprocess.run([*compiler, *flags, *inputs], check=True)
        unfinished.replace(library)
    return library


def build_loader() -> Path:
    """The library for TORCH_OCL_LOADER. It reads the variables OCL_STAND_INS and FAULT."""
    sources = ["identity.cpp", "limits.cpp", "division.cpp"]
    drivers = _link("libstand_ins.so", sources, "-l:libOpenCL.so.1")
    return _link("libfaulty.so", ["faults.cpp"], drivers)


@dataclass(frozen=True)
class Program:
    kernel: str
    source: str
    options: str
    group: int = 0
    local_arguments: int = 0  # in bytes

    @property
    def macros(self) -> dict[str, str]:
        return dict(re.findall(r"^#define (\w+) (.*)$", self.source.partition("#line")[0], re.M))


@dataclass(frozen=True)
class Command:
    """A launch, or one piece of a long one."""

    program: Program
    groups: int
    depth: int  # of a product's split of k


class IdleDriver:
    """Make it before this process first uses OpenCL. `cards` are the words of OCL_STAND_INS."""

    def __init__(self, folder: Path, *cards: str) -> None:
        self._folder = folder
        idle = _link("libidle.so", ["idle.c"])
        # The user's own devices and tuning do not describe these cards.
        for name in ("TORCH_OCL_DEVICES", "RUSTICL_ENABLE"):
            os.environ.pop(name, None)
        os.environ.update(
            OCL_STAND_INS=" ".join(f"{card}:bus={bus}" for bus, card in enumerate(cards, 1)),
            OCL_IDLE_LOG=str(folder),
            TORCH_OCL_LOADER=str(_link("libcards.so", ["identity.cpp"], idle)),
            TORCH_OCL_CACHE_DIR=str(folder / "cache"),
            TORCH_OCL_SCHEDULE="gpu",
            TORCH_OCL_FALLBACK="error",
            TORCH_OCL_TUNE="0",
        )

    def take_commands(self) -> list[Command]:
        """Those queued since the last call, without repeats."""
        log = self._folder / "launches"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        commands = []
        for number, kernel, *figures in map(str.split, dict.fromkeys(lines)):
            group, local, groups, depth = map(int, figures)
            source, options = (
                (self._folder / f"{number}.{x}").read_text() for x in ("cl", "options")
            )
            commands.append(Command(Program(kernel, source, options, group, local), groups, depth))
        return commands

    def take_launches(self) -> list[Program]:
        """The programs of those commands, each once."""
        programs = (command.program for command in self.take_commands())
        return list({program.source: program for program in programs}.values())
