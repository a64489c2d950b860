"""A matrix recipe is trusted only as far as it works, on a driver that passes for a Radeon."""

import re
import shutil
import signal

import pytest
import torch
from expecttest import assert_expected_inline
from helpers import message_of, python

from torch_ocl import _C

PRELUDE = """
import os, warnings, torch, torch_ocl
from concurrent.futures import ThreadPoolExecutor

def multiply(dtype, fault="", rows=40, **variables):
    '''Prints the recipe that is left, and the reason of each warning.'''
    a, b = (torch.arange(n * 24).remainder(5).sub(2).view(n, 24).to(dtype) for n in (rows, 48))
    os.environ.update(FAULT=fault, **variables)
    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(2) as pool:
        warnings.simplefilter("always")
        for got in pool.map(lambda _: a.to("ocl") @ b.to("ocl").T, range(3)):
            assert torch.equal(got.cpu(), a @ b.T)
    for name in variables:
        del os.environ[name]
    reasons = [str(warning.message).split("refused, as ")[1].split(". Pl")[0] for warning in caught]
    print(torch_ocl._C.matrix_recipe(0, dtype)[0], *reasons, sep=": ")

f16, bf16 = torch.float16, torch.bfloat16
NO_BUILD = {"RIGHT": "#define EMULATED 0", "WRONG": "#error planted"}
"""
ABORT, KILL = f"compiler={signal.SIGABRT:d}", f"compiler={signal.SIGKILL:d}"


@pytest.fixture
def radeon(stand_in_settings, tested_cache, tmp_path):
    """Runs Python with a cache that knows nothing of any recipe."""
    shutil.copytree(tested_cache, tmp_path, dirs_exist_ok=True)
    settings = stand_in_settings | {
        "OCL_STAND_INS": "rocm:units=2",
        "TORCH_OCL_CACHE_DIR": tmp_path,
    }

    def run(*arguments, **more):
        printed = python(*arguments, **settings | more).stdout
        return re.sub(
            r"\(.*planted.*\)", "(planted)", re.sub(r"number, \S+ for \S+", "number", printed)
        )

    return run


def test_a_recipe_that_does_not_build_or_crashes_is_refused_for_good(radeon):
    code = f"""{PRELUDE}
multiply(f16, "{KILL}")
multiply(bf16, "{ABORT}")
"""
    assert_expected_inline(
        radeon("-c", code),
        """\
portable: its self-test was killed during a product
portable: the driver crashed on a product
""",
    )
    # Only the crash was a verdict.
    code = PRELUDE + "multiply(f16, **NO_BUILD); multiply(bf16)"
    assert_expected_inline(
        radeon("-c", code),
        """\
portable: a kernel did not build (planted)
portable: the driver crashed on a product
""",
    )
    report = radeon("-m", "torch_ocl", "check", "transposition", status=1)
    assert_expected_inline(
        "\n".join(re.findall(".*matrix recipe.*", report)),
        """\
  float16        matrix recipe portable; wmma11 was refused, as a kernel did not build (planted)
  bfloat16       matrix recipe portable; wmma11 was refused, as the driver crashed on a product
FAILED for float16: the matrix recipe wmma11 was refused, as a kernel did not build (planted).
FAILED for bfloat16: the matrix recipe wmma11 was refused, as the driver crashed on a product.""",
    )


def test_a_recipe_is_used_once_it_has_passed_and_until_a_kernel_fails(radeon):
    code = f"""{PRELUDE}
def state():
    return torch.get_rng_state().tolist(), torch.ocl.get_rng_state().tolist()

x = torch.ones(40, 40, dtype=f16).to("ocl")
graph, out, before = torch.ocl.Graph(), torch.empty_like(x), state()
with torch.ocl.graph(graph):
    torch.mm(x, x, out=out)
graph.replay()
assert out.cpu().eq(40).all() and state() == before
assert torch.ocl.max_memory_allocated() < 10_000
print(*("#define RECIPE wmma11" in source for _, source in torch_ocl._C.used_sources()))
multiply(f16, "{ABORT}")
multiply(bf16, RIGHT="2 * i + lane / 16", WRONG="i + lane / 16 * 8")
"""
    assert_expected_inline(
        radeon("-c", code),
        """\
True
portable: the driver crashed on the kernel gemm
portable: a product gave a wrong number
""",
    )
    # Another self-test could not open the device, so the verdict must come from the cache.
    code = f"""{PRELUDE}
from torch_ocl import _tuning
torch.ocl.init()
os.environ["TORCH_OCL_DEVICES"] = "none of them"
print(torch_ocl._C.matrix_recipe(0, f16)[0])
x = torch.ones(40, 40, dtype=f16).to("ocl")
x @ x
try:
    os.environ["FAULT"] = "clEnqueueNDRangeKernel=-5"
    x @ x
except RuntimeError as error:
    print(str(error).split(" on ")[0])

os.environ.update(FAULT="", **NO_BUILD)
outcome = _tuning.search(_tuning.Workload(torch.mm, [(40, 40)] * 2, f16), {{}}, set())
print(outcome.key.split()[-1], outcome.winner == outcome.usual, *set(outcome.rejected.values()))
torch_ocl._C.set_tuning({{}})
print(torch_ocl._C.matrix_recipe(0, f16)[0])
multiply(f16, **NO_BUILD)
"""
    assert_expected_inline(
        radeon("-c", code),
        """\
wmma11
clEnqueueNDRangeKernel failed with CL_OUT_OF_RESOURCES
wmma11 True a kernel did not build (planted)
wmma11
portable: a kernel did not build (planted)
""",
    )


def test_matrix_units_that_flush_small_halves_are_refused(radeon):
    flushed = "HALF_DECODE(ONE, (ushort)(bits[i] & 0x7c00 ? bits[i] : 0))"
    code = PRELUDE + f'multiply(f16, RIGHT="HALF_DECODE(ONE, (ushort)bits[i])", WRONG="{flushed}")'
    assert radeon("-c", code) == "portable: a product of tiny numbers gave a wrong number\n"


@pytest.mark.slow
def test_the_self_test_covers_what_only_attention_uses(radeon):
    code = PRELUDE + 'multiply(f16, RIGHT="words[wave.lane ^ bit]", WRONG="words[wave.lane]")'
    assert radeon("-c", code).startswith("portable: attention gave a wrong number")


@pytest.mark.parametrize(
    "variable, value, row",
    [
        ("DISABLE", "Matrix", "matrix recipe portable"),
        ("SCHEDULE", "cpu", "no matrix recipe, under the cpu schedule"),
        ("EMULATE_MATRIX", " XMX8 ", "matrix recipe xmx8; emulated"),
    ],
)
def test_settings_choose_a_recipe_with_no_self_test(radeon, variable, value, row):
    printed = radeon("-m", "torch_ocl", "info", FAULT=ABORT, **{f"TORCH_OCL_{variable}": value})
    assert f"  float16        {row}\n  bfloat16       {row}\n" in printed


def test_a_mistyped_recipe_is_explained(monkeypatch):
    monkeypatch.setenv("TORCH_OCL_EMULATE_MATRIX", "wmma")
    assert_expected_inline(
        message_of(ValueError, _C.matrix_recipe, 0, torch.float16),
        """TORCH_OCL_EMULATE_MATRIX is 'wmma', but the valid values are: none, portable, dot2, wmma11, wmma12, mfma, xmx8, xmx8_unpaired, xmx16, mma""",
    )
