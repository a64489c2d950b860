"""Run the kernel tests on every driver that a machine without a GPU can have.

`make test-drivers` installs the drivers first. Each run's output is kept in build/drivers.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tools import stand_ins

ROOT = Path(__file__).parents[1]
WORK = ROOT / "build/drivers"
SOURCES = WORK / "kernels"
ICDS = {
    "intel": Path(sys.prefix, "intel/intel.icd"),
    "rusticl": Path(sys.prefix, "mesa/rusticl.icd"),
    "pocl7": Path(sys.prefix, "pocl7/etc/OpenCL/vendors/pocl.icd"),
    "pocl3": Path("/etc/OpenCL/vendors/pocl.icd"),
}
MESA_PYTHON = Path(sys.prefix, "bin/python-mesa")
MESA = {"RUSTICL_ENABLE": "llvmpipe"}
PYTEST = ["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
CHECK = ["-m", "torch_ocl", "check"]
WEAKEST = {
    "TORCH_OCL_DISABLE": "fp64,fp16,subgroups",
    "POCL_MAX_WORK_GROUP_SIZE": "64",
    "POCL_CPU_LOCAL_MEM_SIZE": "16384",
}


@dataclass
class Run:
    name: str
    driver: str
    schedule: str
    commands: list[list[str]]  # Python's arguments
    settings: dict[str, str]


def runs() -> Iterator[Run]:
    # Between them, these reach every kernel and every row of the table of operators.
    everything = ["tests/ops", "tests/databases/test_opinfo.py::test_float32"]
    collect = [*PYTEST, *everything, f"--save-kernels={SOURCES}"]
    compile_all = ["-m", "tools.gpu_report", "--targets=gfx1030,dg2", f"--sources={SOURCES}"]
    yield Run("offline", "intel", "gpu", [collect, compile_all], {})
    for driver in ICDS:
        for schedule in ("gpu", "cpu"):
            yield Run(f"{driver}-{schedule}", driver, schedule, [[*PYTEST, "tests/ops"]], {})
    yield Run("weakest-gpu", "pocl7", "gpu", [CHECK], WEAKEST)
    yield Run("weakest-cpu", "pocl7", "cpu", [CHECK], WEAKEST)
    yield Run("384-items", "pocl7", "gpu", [CHECK], {"POCL_MAX_WORK_GROUP_SIZE": "384"})
    for name in (*stand_ins.WORKING, "mali:kernel_items=32"):
        settings = {"OCL_STAND_INS": name, "TORCH_OCL_LOADER": str(stand_ins.build_loader())}
        yield Run(f"stand-in-{name.replace(':', '-')}", "intel", "gpu", [CHECK], settings)
    yield Run("mesa-releases", "pocl3", "gpu", [[*PYTEST, "tests/mesa"]], {})
    yield Run("oclgrind", "pocl3", "gpu", [[*PYTEST, "--full", "tests/test_oclgrind.py"]], {})


def passes(run: Run) -> bool:
    vendors, log, start = WORK / run.name, WORK / f"{run.name}.log", time.perf_counter()
    vendors.mkdir(parents=True, exist_ok=True)
    shutil.copy(ICDS[run.driver], vendors)
    environment = os.environ | MESA | run.settings
    environment |= {"OCL_ICD_VENDORS": str(vendors), "TORCH_OCL_SCHEDULE": run.schedule}
    python = MESA_PYTHON if run.driver == "rusticl" else sys.executable
    with log.open("w") as output:
        statuses = [
            subprocess.call(
                [python, *command], cwd=ROOT, env=environment, stdout=output, stderr=output
            )
            for command in run.commands
        ]
    verdict = f"FAILED, see {log.relative_to(ROOT)}" if any(statuses) else "ok"
    last = log.read_text(errors="replace").strip().rpartition("\n")[2]
    print(f"{run.name}: {verdict} after {time.perf_counter() - start:.0f} s ({last})", flush=True)
    return not any(statuses)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.drivers", description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of runs' names; all by default")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    chosen = [run for run in runs() if any(part in run.name for part in args.only or [""])]
    if not chosen:
        parser.error(f"no such run; there are: {', '.join(run.name for run in runs())}")
    if missing := sorted({run.driver for run in chosen if not ICDS[run.driver].exists()}):
        sys.exit(f"Not installed: {', '.join(missing)}. `make test-drivers` installs them.")
    if any(run.name == "offline" for run in chosen):
        shutil.rmtree(SOURCES, ignore_errors=True)
    WORK.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        return int(not all(list(pool.map(passes, chosen))))


if __name__ == "__main__":
    sys.exit(main())
