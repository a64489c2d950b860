"""Compiles the programs that `pytest --save-kernels` left, which were made for another driver."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.gpu_report.compilers import CompileError, Compilers
from tools.gpu_report.targets import Target
from tools.stand_ins import Program


def _for_target(program: Program, target: Target) -> Program:
    """Every target has sub-groups, whatever the driver that made the source has."""
    language, options = {
        "amd": ("CL2.0", " -cl-fp32-correctly-rounded-divide-sqrt -DROUNDS_DIVISION"),
        "intel": ("CL1.2", ""),
        "mesa": ("CL3.0", " -DON_MESA" + " -DLOSES_STORES" * target.is_mesa25),
    }[target.compiler]
    is_large = program.macros.get("MANY_REGISTERS") == "1"
    if is_large and target.compiler == "intel" and target.machine.matrix_peak:
        options += " -cl-intel-256-GRF-per-thread"
    source = re.sub(r"#define SUBGROUPS .*\n", "", program.source)
    if "SUBGROUPS" not in source:
        return Program(program.kernel, source, f"-w -cl-std=CL1.2{options}")
    source = f"#define SUBGROUPS 1\n{source}"
    return Program(program.kernel, source, f"-w -cl-std={language}{options}")


def compile_saved(folder: Path, targets: list[Target], compilers: Compilers, jobs: int) -> int:
    """One program for each kernel and code; other dtypes and sizes would take hours."""
    distinct: dict[object, tuple[Path, Program]] = {}
    for path in sorted(folder.glob("*.cl")):
        program = Program(path.name.partition("-")[0], path.read_text(), "")
        macros = program.macros
        if "USES_DOUBLE" not in macros:
            files = re.findall(r"#line 1 .*", program.source)
            flags = [key for key in macros if "KIND" in key]
            code = [macros.get(key) for key in ("BODY", "FLOATING", "REAL")]
            distinct[(program.kernel, *files, *flags, *code)] = path, program

    def fails(path: Path, program: Program) -> bool:
        for target in targets:
            try:
                compiled = compilers.compile(target, _for_target(program, target))
            except CompileError as error:
                print(f"{path} does not compile for {target.name}: {error}", flush=True)
                return True
            if compiled.spilled:
                print(f"{path} spills {compiled.spilled} bytes on {target.name}", flush=True)
        return False

    with ThreadPoolExecutor(jobs) as pool:
        faults = sum(pool.map(lambda pair: fails(*pair), distinct.values()))
    names = ", ".join(target.name for target in targets)
    print(f"{len(distinct) - faults} of {len(distinct)} programs compile for {names}")
    return int(faults > 0 or not distinct)
