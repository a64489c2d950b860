"""Races and stray accesses that a CPU driver would hide, under a simulator that reports them."""

import glob
import re

import pytest
from helpers import ROOT, python

SCHEDULES = "gpu", "cpu"
CASES = """
import re, sys, torch, torch_ocl
from torch_ocl._cli.check import SMALL, find_fault

torch_ocl._C.skip_matrix_self_test()  # which runs here instead, where its findings are seen
assert not (fault := torch_ocl._C.self_test_here(0, "kernels")), fault
for name, case in list(SMALL.items())[{first}::{step}]:
    fault = find_fault(case, torch.float32)
    assert not fault, f"{{name}}: {{fault}}"
for kernel, source in torch_ocl._C.used_sources():
    print(*(f"{{file}}:{{kernel}}" for file in re.findall('#line 1 "(.*)"', source)))
"""
PLANTED = """
import torch, torch_ocl
torch_ocl._C.skip_matrix_self_test()
x = torch.zeros(8, device="ocl")
torch_ocl.Kernel("kernel void planted(global float* x) {{ {} }}", "planted")(x, global_size=8)
x.cpu()
"""


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    """Runs a program, and returns its output and the findings. Oclgrind exits with 0 regardless."""
    drivers = glob.glob("/usr/lib*/**/liboclgrind-rt-icd.so")
    drivers += glob.glob("/usr/lib/*/*/liboclgrind-rt-icd.so")
    if not drivers:
        pytest.skip("needs Oclgrind")
    folder = tmp_path_factory.mktemp("oclgrind")
    (folder / "oclgrind.icd").write_text(drivers[0])

    def run(program, schedule="gpu"):
        done = python(
            *("-c", program + "print(torch.ocl.get_device_name())"),
            OCL_ICD_VENDORS=folder,
            OCL_ICD_FILENAMES=None,
            OCLGRIND_DATA_RACES=1,
            TORCH_OCL_ALLOCATOR="exact",
            TORCH_OCL_CACHE_DIR=folder,
            TORCH_OCL_SCHEDULE=schedule,
        )
        assert done.stdout.endswith("Oclgrind Simulator\n")
        return done.stdout, done.stderr[:3000] if "Kernel:" in done.stderr else ""

    return run


def kernels_reached(simulate, schedules=SCHEDULES, first=0, step=1):
    reached = set()
    for schedule in schedules:
        printed, findings = simulate(CASES.format(first=first, step=step), schedule)
        assert not findings, findings
        reached.update(printed.split())
    return reached


def test_a_share_of_the_cases_is_free_of_races_and_stray_accesses(simulate, draw_one_of):
    first, schedule = divmod(draw_one_of(20), 2)
    assert len(kernels_reached(simulate, [SCHEDULES[schedule]], first, 10)) > 15


@pytest.mark.slow
def test_every_kernel_is_free_of_races_and_stray_accesses(simulate):
    reached = kernels_reached(simulate)
    kernels = {
        f"{path.relative_to(ROOT / 'kernels')}:{name}"
        for path in (ROOT / "kernels").rglob("*.cl")
        for name in re.findall(r"^(?:MATRIX_)?ENTRY\s+(\w+)", path.read_text(), re.MULTILINE)
    }
    assert kernels - reached == set()


@pytest.mark.parametrize(
    "code, finding",
    [("x[0] += get_global_id(0);", "data race"), ("x[get_global_id(0) + 1] = 1;", "Invalid write")],
)
def test_a_planted_fault_is_found(simulate, code, finding):
    assert finding in simulate(PLANTED.format(code))[1]
