"""One kernel on one target: its row of the report, and what it falls short of."""

import re
from collections import Counter
from dataclasses import dataclass

from tools.gpu_report.assembly import KINDS, parse_amd, parse_intel
from tools.gpu_report.ceiling import ceiling
from tools.gpu_report.compilers import Compiled
from tools.gpu_report.loops import hot_loop, loads_that_wait_alone
from tools.gpu_report.targets import Target
from tools.stand_ins import Program

TILED = ("gemm", "attention", "attention_query_gradient", "attention_key_gradient")
COLUMNS = ("Registers", "Spilled", "Local KiB", "Waves", "Hot loop", "Alone", "Ceiling")


def label_of(program: Program) -> str:
    macros, words = program.macros, [program.kernel]
    for keys in (("TILE_M", "TILE_N", "TILE_K"), ("OWN", "STREAM"), ("QUERIES", "KEYS")):
        if all(key in macros for key in keys):
            words.append("x".join(macros[key] for key in keys))
    if "A_ALONG_DEPTH" in macros and "B_ALONG_DEPTH" in macros:
        axes = ("k" if macros[f"{x}_ALONG_DEPTH"] == "1" else y for x, y in ("Am", "Bn"))
        words.append("along " + "".join(axes))
    words += [key[5:].lower() for key in macros if key.startswith("KIND_")]
    if "BODY" in macros:
        words.append(re.sub(r"[|\s]+", " ", macros["BODY"])[:24].strip())
    return " ".join(words + [macros[key] for key in ("T", "RECIPE") if key in macros])


@dataclass
class Profile:
    target: Target
    program: Program
    compiled: Compiled

    def __post_init__(self) -> None:
        text, machine = self.compiled.assembly, self.target.machine
        self.loop = hot_loop(
            parse_intel(text, machine)
            if self.target.compiler == "intel"
            else parse_amd(text, machine, self.compiled.wave_size)
        )
        self.mix = Counter(i.kind for i in self.loop.usual)
        self.peak = self.target.peak(self.program.macros.get("T", ""))
        self.local_memory = self.compiled.local_memory + self.program.local_arguments
        self.is_alone = self.groups() < 2
        self.ceiling, self.limit = ceiling(self.loop.usual, machine, self.peak, self.is_alone)

    def waves_in_group(self) -> int:
        return max(1, -(-self.program.group // self.compiled.wave_size))

    def groups(self) -> int:
        """The work-groups on one core, as the registers and the local memory allow."""
        machine = self.target.machine
        groups = self.compiled.waves * machine.neighbours // self.waves_in_group()
        return min(groups, machine.local_memory // max(self.local_memory, 1))

    def waves(self) -> float:
        """On one SIMD unit or execution unit."""
        return self.groups() * self.waves_in_group() / self.target.machine.neighbours

    def cells(self) -> list[str]:
        mix = ", ".join(f"{self.mix[kind]} {kind}" for kind in KINDS if self.mix[kind])
        mix += " (no loop)" * (not self.loop.repeats) + " (inner loops)" * self.loop.has_inner_loops
        share = f"{self.ceiling:.0%} by {self.limit}"
        worst = ceiling(self.loop.everything, self.target.machine, self.peak, self.is_alone)[0]
        if f"{worst:.0%}" != f"{self.ceiling:.0%}":
            share += f" ({worst:.0%} with every branch)"
        figures = [
            str(self.compiled.registers),
            str(self.compiled.spilled),
            f"{self.local_memory / 1024:.1f}",
        ]
        if self.target.is_mesa25:
            return figures
        return [
            *figures,
            f"{self.waves():.3g} of {self.compiled.wave_size}",
            mix,
            f"{loads_that_wait_alone(self.loop)} of {self.mix['load']}",
            share if self.ceiling else "",
        ]

    def share_of_peak(self, dtype: str) -> float:
        """The ceiling against the peak of the operator's dtype, which a kernel may have widened."""
        return self.ceiling * self.peak / self.target.peak(dtype)

    def faults(self, dtype: str, floor: float | None) -> list[str]:
        faults = [f"spills {self.compiled.spilled} bytes"] if self.compiled.spilled else []
        wanted = self.target.half_instruction(dtype)
        if floor is None or wanted is None or self.program.kernel not in TILED:
            return faults
        if not self.mix[wanted]:
            faults.append(f"has no {wanted} instruction in its hot loop")
        elif wanted == "matrix" and self.ceiling < floor:
            faults.append(f"has a ceiling of {self.ceiling:.1%}, under {floor:.0%}")
        return faults
