"""Compile the gpu schedule's hot kernels for real GPUs, with no GPU, and profile the machine code.

The ceilings are bounds that the code sets, never timings. Exits with 1 if a kernel does not compile
or spills, or if a half product, convolution or attention falls short of the matrix units.
"""

import argparse
import os
import re
import sys
import tempfile
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import torch

from _torch_ocl_workloads.workload import Workload
from tools.gpu_report import steps
from tools.gpu_report.compilers import AMD_LIBRARIES, Compiled, CompileError, Compilers
from tools.gpu_report.models import MODELS
from tools.gpu_report.profile import COLUMNS, TILED, Profile, label_of
from tools.gpu_report.saved import compile_saved
from tools.gpu_report.targets import DEFAULT, Target, target_named
from tools.gpu_report.workloads import launched_by, operators
from tools.stand_ins import IdleDriver, Program

CACHE = Path(__file__).parents[2] / "build/gpu-report"
HALF_TYPES = {torch.float16: "f16", torch.bfloat16: "bf16"}  # as kernels name them


@dataclass
class Row:
    name: str
    workload: Workload | None  # or else it is a model's
    program: Program
    is_default: bool


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    lowest: dict[str, dict[Target, float]] = field(default_factory=dict)  # by operator

    def add_ceiling(self, name: str, target: Target, share: float) -> None:
        shares = self.lowest.setdefault(name, {})
        shares[target] = min(share, shares.get(target, share))

    def print_ceilings(self, targets: list[Target]) -> None:
        if self.lowest:
            print("\n## The lowest ceiling among each operator's kernels\n")
            print_head("Operator", *(target.name for target in targets))
        for name, shares in self.lowest.items():
            print_row(name, *(f"{shares[t]:.0%}" if t in shares else "" for t in targets))


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is no regular expression: {error}") from None


def parse_arguments() -> tuple[argparse.Namespace, list[Target], dict[str, Workload]]:
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_report", description=__doc__)
    add = parser.add_argument
    add("--targets", default=DEFAULT, help="by default %(default)s")
    add("--operator", type=pattern, default="", help="only those, or models, that match this")
    add("--kernel", type=pattern, default="", help="likewise, of the report's second column")
    add("--every-option", action="store_true", help="also each tile that the tuner may choose")
    add("--every-kernel", action="store_true", help="also those that are not hot")
    add("--keep", type=Path, metavar="FOLDER", help="leave the sources and the assembly there")
    add("--cache", type=Path, default=CACHE, metavar="FOLDER", help="for what has been compiled")
    add("--jobs", type=int, default=os.cpu_count(), help="compilers to run at once")
    add("--clang", default="clang-19")
    add("--amd-libraries", type=Path, default=AMD_LIBRARIES, help="ROCm's device bitcode")
    add("--sources", type=Path, help="only compile what pytest --save-kernels left")
    args = parser.parse_args()
    try:
        targets = [target_named(name) for name in args.targets.replace(",", " ").split() or [""]]
    except ValueError as error:
        parser.error(str(error))
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    known = operators(args.every_kernel)
    chosen = {name: workload for name, workload in known.items() if args.operator.search(name)}
    args.models = [name for name in MODELS if args.operator.search(name)]
    if not (chosen or args.models):
        parser.error(f"no operator matches; there are: {'; '.join([*known, *MODELS])}")
    return args, targets, chosen


def keep(folder: Path, program: Program, assembly: str = "") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"\W+", "-", f"{label_of(program)} {zlib.crc32(program.source.encode()):08x}")
    (folder / f"{stem}.cl").write_text(f"// {program.options}\n{program.source}")
    (folder / f"{stem}.s").write_text(assembly)


def report(
    target: Target, rows: list[Row], compilers: Compilers, args: argparse.Namespace, found: Findings
) -> None:
    """Prints a target's table."""
    print(f"\n## {target.name}\n")
    print_head("Operator", "Kernel", *COLUMNS)
    with ThreadPoolExecutor(args.jobs) as pool:
        results: dict[Program, Future[Compiled]] = {
            program: pool.submit(compilers.compile, target, program)
            for program in dict.fromkeys(row.program for row in rows)
        }
        shown: set[Program] = set()
        for row in rows:
            # A tiled kernel answers to each operator that uses it.
            if row.program in shown and not (row.workload and row.program.kernel in TILED):
                continue
            shown.add(row.program)
            label = label_of(row.program) + ", if tuned" * (not row.is_default)
            try:
                profile = Profile(target, row.program, results[row.program].result())
            except CompileError as error:
                assembly, cells, faults = "", ["does not compile"], [f"does not compile: {error}"]
            else:
                assembly, cells = profile.compiled.assembly, profile.cells()
                dtype = HALF_TYPES.get(row.workload.dtype, "") if row.workload else ""
                floor = row.workload.floor if row.workload and row.is_default and dtype else None
                faults = profile.faults(dtype, floor)
                if floor and row.program.kernel in TILED and not target.is_mesa25:
                    found.add_ceiling(row.name, target, profile.share_of_peak(dtype))
            if args.keep:
                keep(args.keep / target.name, row.program, assembly)
            print_row(row.name, label, *cells)
            found.faults += [f"{target.name}: {row.name}: {label} {x}" for x in faults]


def main() -> int:
    args, targets, chosen = parse_arguments()
    compilers = Compilers(args.clang, args.amd_libraries, args.cache)
    for target in targets:
        for path in compilers.missing(target):
            sys.exit(f"{path} is not installed; `make gpu-report` installs it")
    if args.sources:
        return compile_saved(args.sources, targets, compilers, args.jobs)

    found, count = Findings(), 0
    with tempfile.TemporaryDirectory() as folder:
        driver = IdleDriver(Path(folder), *(target.stand_in for target in targets))
        for target in targets:
            rows = []
            for name, workload in chosen.items():
                programs = launched_by(workload, target, driver, args.every_option)
                rows += [Row(name, workload, *each) for each in programs.items()]
                if workload.floor and not any(program.kernel in TILED for program in programs):
                    found.faults.append(f"{target.name}: {name} launches no tiled kernel")
            counted = {name: steps.count(name, target, driver) for name in args.models}
            for name, counts in counted.items():
                rows += [Row(name, None, program, True) for program in counts.first + counts.own]
            rows = [row for row in rows if args.kernel.search(label_of(row.program))]
            count += len({row.program for row in rows})
            report(target, rows, compilers, args, found)
            if counted:
                print()
                print_head(*steps.COLUMNS)
            for name, counts in counted.items():
                print_row(name, *counts.cells())
    if not count:
        sys.exit(f"No kernel of these operators matches '{args.kernel.pattern}'")
    found.print_ceilings(targets)
    print("", *found.faults, f"{len(found.faults)} faults in {count} programs", sep="\n")
    return int(bool(found.faults))


if __name__ == "__main__":
    sys.exit(main())
