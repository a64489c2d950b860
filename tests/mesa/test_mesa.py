"""Debian's releases of Mesa themselves, which `make test-drivers` unpacks. Over its drm-shim, Mesa
compiles for a Radeon and executes nothing.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

FOLDERS = {22: "mesa22", 25: "mesa", 26: "radeon"}


@pytest.fixture
def on_mesa(tmp_path):
    """What Python prints with that release's libraries, on llvmpipe unless a chip is named."""

    def run(release, *arguments, chip=None, status=0, **more):
        root = Path(sys.prefix, FOLDERS[release])
        [driver] = root.glob("usr/lib/*/libRusticlOpenCL.so.1")
        (tmp_path / "rusticl.icd").write_text(f"{driver}\n")
        ours = ("RUSTICL_", "AMD_", "GALLIUM_", "OCL_ICD_")
        settings = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        settings |= {"OCL_ICD_VENDORS": str(tmp_path), "TORCH_OCL_CACHE_DIR": str(tmp_path)}
        settings |= {"TORCH_OCL_SCHEDULE": "gpu", "MESA_SHADER_CACHE_DISABLE": "true"}
        settings |= {"AMDGPU_GPU_ID": chip} if chip else {"RUSTICL_ENABLE": "llvmpipe"}
        shim = ["--preload", driver.with_name("libamdgpu_noop_drm_shim.so")] * bool(chip)
        python = ["--argv0", sys.executable, Path(sys.executable).resolve()]
        command = [root / "run", *shim, *python, *arguments]
        if release == 22:  # which needs no newer C library than Python's own
            command = [sys.executable, *arguments]
            settings["LD_LIBRARY_PATH"] = str(driver.parent)
        done = subprocess.run(
            command, env=settings | more, cwd=ROOT, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, (done.stdout + done.stderr)[-3000:]
        return done.stdout + done.stderr

    return run


def test_mesa_22_computes_nothing(on_mesa):
    code = "import torch; print(torch.ones(3, device='ocl').sum())"
    for settings in ({}, {"TORCH_OCL_DEVICES": "0"}):
        assert "is known to compute wrong results" in on_mesa(22, "-c", code, status=1, **settings)


@pytest.mark.parametrize("release", [25, 26])
def test_the_small_cases_are_right_under_the_gpu_schedule(on_mesa, release):
    assert "self-test      passed\n" in on_mesa(release, "-m", "torch_ocl", "check", "--small")


def test_a_driver_that_executes_nothing_is_refused(on_mesa):
    code = "import torch; print(torch.ones(3, device='ocl').sum())"
    assert "is refused" in on_mesa(25, "-c", code, chip="navi21", status=1)


@pytest.mark.parametrize(
    "chip, least", [("renoir", 4096), ("raphael_mendocino", 8192), ("vangogh", 8000)]
)
def test_an_apu_has_its_memory(on_mesa, chip, least):
    code = "import torch; print('MiB', torch.ocl.get_device_properties().total_memory >> 20)"
    assert int(re.search(r"MiB (\d+)", on_mesa(25, "-c", code, chip=chip))[1]) >= least


HOT_KERNELS = """
import torch, torch_ocl
from tools.gpu_report.workloads import launch, operators
torch_ocl._C.skip_matrix_self_test()
torch.autograd.set_multithreading_enabled(False)
print(torch.ocl.get_device_name())
for workload in operators(every_kernel=False).values():
    if workload.dtype != torch.bfloat16:
        launch(workload)
        torch.ocl.synchronize()
"""


@pytest.mark.parametrize("release", [25, 26])
def test_a_radeon_is_listed_unasked_and_no_hot_kernel_spills(on_mesa, release):
    printed = on_mesa(release, "-c", HOT_KERNELS, chip="navi31", AMD_DEBUG="cs,asm,stats")
    assert "(radeonsi, navi31, ACO" in printed
    scratch = re.findall(r"^Scratch: (\d+)", printed, re.MULTILINE)
    assert len(scratch) > 100 and set(scratch) == {"0"}
