"""No result of a driver reaches the host before it has passed its self-test; see runtime/trust.h."""

import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import python

import torch_ocl

PROGRAM = """
import torch, torch_ocl
x = torch.randn(3, 1031)
try:
    got = x.to("ocl").softmax(1).cpu()
except RuntimeError as error:
    print(error)
else:
    torch.testing.assert_close(got, x.softmax(1))
    print("right")
"""
EVERY_PROGRAM = "#define KERNEL_"
NO_BARRIERS = {"IN": EVERY_PROGRAM, "RIGHT": "barrier(CLK_LOCAL_MEM_FENCE)", "WRONG": ""}
NO_SECOND_TRY = f"trial={signal.SIGSEGV:d}"  # which would change the verdict


@pytest.fixture
def programs(tested_cache):
    """The self-test's, from a driver that works, without its verdicts."""
    return [path for path in tested_cache.iterdir() if path.stat().st_size > 1000]


@pytest.fixture
def settings(stand_in_settings, tmp_path):
    return stand_in_settings | {"OCL_STAND_INS": "rocm:units=2", "TORCH_OCL_CACHE_DIR": tmp_path}


@pytest.fixture
def compiled(programs, tmp_path):
    for path in programs:
        shutil.copy(path, tmp_path)


@pytest.fixture
def run(settings):
    def run(*arguments, **more):
        return python(*arguments or ("-c", PROGRAM), **settings | more)

    return run


def test_a_driver_that_loses_barriers_is_refused_by_every_way_to_the_host(run):
    code = """
import torch, torch_ocl
x = torch.ones(300, device="ocl").cumsum(0)
pinned = torch.empty(300, pin_memory=True)
for way in (x.cpu, x[0].item, x.tolist, lambda: x.to("ocl:1"), lambda: pinned.copy_(x, non_blocking=True),
            lambda: torch_ocl._C.share_queue(0, 0)):
    try:
        way()
    except RuntimeError as error:
        print(error)
"""
    printed = run("-c", code, OCL_STAND_INS="rocm:units=2 cpu", **NO_BARRIERS).stdout
    assert len(printed.splitlines()) == 6
    [refusal] = set(printed.splitlines())
    assert re.match(
        r"ocl:0 .* is refused.* an exchange between work-items gave a wrong number", refusal
    )
    assert re.search("install .*(mesa|rocm|ROCm)", refusal)
    assert run(FAULT=NO_SECOND_TRY).stdout == refusal + "\n"
    assert "self-test      FAILED" in run("-m", "torch_ocl", "info", status=1).stdout


def test_a_float32_product_that_is_a_little_off_is_refused(run):
    planted = {"IN": "#define KERNEL_gemm\n", "RIGHT": "scalar alpha, scalar beta) {"}
    planted["WRONG"] = planted["RIGHT"] + " alpha *= 1.0000002f;"
    assert "a ragged product gave a wrong number" in run(**planted).stdout


@pytest.mark.parametrize("wrong", ["(x)", "does not build"])
def test_a_feature_that_fails_is_turned_off_before_it_spoils_anything(run, settings, wrong):
    if "OCL_ICD_VENDORS" not in settings:
        pytest.skip("needs Intel's runtime, which has sub-groups")
    planted = {"IN": "#define SUBGROUPS", "RIGHT": "sub_group_reduce_add(x)", "WRONG": wrong}
    planted["OCL_STAND_INS"] = arc = "arc:units=16"
    done = run(**planted)
    assert done.stdout == "right\n"
    assert done.stderr.count("runs without subgroups") == 1
    info = run("-m", "torch_ocl", "info", TORCH_OCL_DISABLE="matrix", OCL_STAND_INS=arc).stdout
    assert "sub-groups no" in info and "self-test      passed without subgroups, as " in info


def test_float64_does_without_fp64_if_it_fails(run):
    """It compiles its own programs, as the planted fault would not reach cached ones."""
    code = """
import torch
x = torch.tensor([1e-3, 7], dtype=torch.float64)
assert (x.to("ocl") / 3).cpu().equal(x / 3)
print(torch.ocl.get_device_properties().has_fp64, len(torch.ocl.fallback_counts()))
"""
    planted = {
        "IN": "#define USES_DOUBLE",
        "RIGHT": "return a / b;",
        "WRONG": "return a / b * 1.0000001f;",
    }
    done = run("-c", code, TORCH_OCL_FALLBACK="allow", **planted)
    assert done.stdout == "False 0\n" and "runs without fp64" in done.stderr


def test_a_crash_is_remembered_until_the_user_asks_for_another_test(run, compiled):
    refusal = run(FAULT=f"trial={signal.SIGABRT:d}").stdout
    assert "the driver crashed on an exchange between work-items" in refusal
    assert run().stdout == refusal
    info = run("-m", "torch_ocl", "info", "--retest", TORCH_OCL_DISABLE="matrix,fp64").stdout
    assert "self-test      passed\n  denormals      kept\n" in info
    assert run(FAULT=NO_SECOND_TRY).stdout == "right\n"
    assert "crashed" in run(FAULT=NO_SECOND_TRY, OCL_STAND_INS="rocm:units=2:version=9(HSA)").stdout


def test_a_reset_that_takes_both_processes_is_not_repeated(run, compiled):
    run(FAULT=f"parent={signal.SIGKILL:d} trial={signal.SIGKILL:d}", status=-signal.SIGKILL)
    assert "hung or was reset on an exchange" in run(FAULT=NO_SECOND_TRY).stdout


@pytest.mark.slow
def test_a_hang_ends_in_a_refusal_that_is_remembered(run, compiled):
    refusal = run(FAULT="hang=1").stdout
    assert "the device hung on an exchange" in refusal
    assert run().stdout == refusal


def test_a_run_that_is_killed_leaves_no_verdict(run, compiled):
    run(FAULT=f"parent={signal.SIGKILL:d}", status=-signal.SIGKILL)
    assert run().stdout == "right\n"


def test_a_compiler_that_crashes_the_first_run_is_named_in_the_second(run):
    crash = {"IN": EVERY_PROGRAM, "FAULT": f"compiler={signal.SIGABRT:d}"}
    code = "import torch; torch.ones(1, device='ocl')"
    run("-c", code, status=-signal.SIGABRT, **crash)
    assert "the driver crashed on an exchange" in run(**crash).stdout
    assert run().stdout == "right\n"  # it may have been a full disk


def test_the_program_tests_the_driver_itself_where_no_child_can(run, tmp_path):
    library = shutil.copytree(
        Path(torch_ocl.library_path()).parent,
        tmp_path / "library",
        ignore=lambda _, names: [n for n in names if not n.endswith((".so", ".txt"))],
    )
    assert "gave a wrong number" in run(TORCH_OCL_LIBRARY=library, **NO_BARRIERS).stdout
    other = tmp_path / "other cache"
    assert run(TORCH_OCL_LIBRARY=library, TORCH_OCL_CACHE_DIR=other).stdout == "right\n"


def test_processes_that_start_together_all_get_the_verdict(run, compiled):
    with ThreadPoolExecutor(3) as pool:
        assert {done.stdout for done in pool.map(lambda _: run(), range(3))} == {"right\n"}


def test_the_first_kernels_do_not_wait_and_a_skip_starts_no_test(run):
    code = "import torch, torch_ocl\n{}\nx = torch.ones(3).to('ocl').neg()\n{}\nprint('done')"
    started = "import os; os.waitpid(-1, os.WNOHANG) == (0, 0) or exit(3)"
    assert run("-c", code.format("", started)).stdout == "done\n"
    skipping = code.format("torch_ocl._C.skip_matrix_self_test()", "x.cpu()")
    assert run("-c", skipping, FAULT=NO_SECOND_TRY).stdout == "done\n"


def test_info_says_that_mesa_flushes_denormals(run):
    info = run("-m", "torch_ocl", "info", OCL_STAND_INS="apu").stdout
    assert "self-test      passed\n  denormals      flushed to zero" in info
