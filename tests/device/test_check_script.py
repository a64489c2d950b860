"""`python -m torch_ocl check SCRIPT.py`, under a driver that is made to go wrong."""

import re

import pytest
import torch
from helpers import python

from torch_ocl._compare.call import Call
from torch_ocl._compare.judge import find_difference
from torch_ocl._compare.reproduce import reproduction

SCRIPT = """\
import sys, torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint
x = torch.full((5, 40), 0.123456, device="cuda") + torch.arange(200.0).view(5, 40).cuda() / 99
weight = torch.randn(7, 40).to("ocl").requires_grad_()
for rate in (0.1, 0.2):
    try:
        hidden = checkpoint(torch.tanh, F.linear(x, weight / 9), use_reentrant=False)
        loss = F.cross_entropy(hidden, torch.arange(5, device="cuda"))
        loss.backward()
    except Exception:
        print("swallowed")
    weight.data.sub_(weight.grad, alpha=rate)
print("finished", sys.argv[1:])
"""


@pytest.fixture(scope="module")
def cache(stand_in_settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tested")
    python("-m", "torch_ocl", "info", TORCH_OCL_CACHE_DIR=folder, **on_a_card(stand_in_settings))
    return folder


def on_a_card(settings):
    return settings | {"OCL_STAND_INS": "rocm:units=2", "TORCH_OCL_DISABLE": "matrix,fp64"}


@pytest.fixture
def run(stand_in_settings, cache, tmp_path):
    """With a driver that has passed its self-test, and compiles each other kernel anew."""
    (tmp_path / "my script.py").write_text(SCRIPT)

    def run(*arguments, **more):
        folder = tmp_path / f"cache {len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        for path in cache.iterdir():
            if path.stat().st_size < 1000:
                (folder / path.name).hardlink_to(path)
        settings = on_a_card(stand_in_settings) | {"TORCH_OCL_CACHE_DIR": folder}
        return python(*arguments, **settings | more)

    return run


@pytest.fixture
def check(run, tmp_path):
    command = ("-m", "torch_ocl", "check", "--output", tmp_path / "found.py")
    return lambda *more, **settings: (
        run(*command, tmp_path / "my script.py", *more, **settings).stdout
    )


@pytest.mark.sample(8)
def test_a_right_driver_has_nothing_found(check, tmp_path):
    printed = check("--device", "x")
    assert "finished ['--device', 'x']" in printed
    assert int(re.search(r"All (\d+) distinct operator calls agree", printed)[1]) > 12
    assert not (tmp_path / "found.py").exists()


def test_a_wrong_gradient_is_named_with_its_line_and_reproduced(check, run, tmp_path):
    planted = {"IN": "#define KERNEL_pointwise", "RIGHT": "from_real(1) - times"}
    planted["WRONG"] = "1.01f - times"
    printed = check(status=1, **planted)
    assert "FAILED: aten.tanh_backward.default(grad_output=float32[5, 7], output=" in printed
    assert re.search(r'backward pass of\n  File ".*my script.py", line 8\n    hidden = ', printed)
    assert "swallowed" not in printed and "finished" not in printed
    program = (tmp_path / "found.py").read_text()
    assert program in printed and "shows the same" in printed and len(program.splitlines()) < 12
    assert "differs in" in run(tmp_path / "found.py", status=1, **planted).stderr
    run(tmp_path / "found.py")


def test_a_kernel_above_autograd_is_compared_too(check):
    planted = {"IN": "#define KERNEL_cross_entropy", "RIGHT": "share = 1 /", "WRONG": "share = 2 /"}
    printed = check(status=1, **planted)
    assert re.search(r"FAILED: aten.cross_entropy_loss.*\n  its gradient of self differs", printed)
    assert "line 9\n" in printed


OVERRUN = {
    "IN": "#define KERNEL_arange",
    "RIGHT": "if (i >= count) return;",
    "WRONG": "if (i > count) return;",
}


def test_a_write_past_the_end_is_found_though_the_result_is_right(check, run):
    printed = check(status=1, **OVERRUN)
    assert re.search(
        r"FAILED: aten.arange.*\n  a kernel wrote past the end of a tensor of 40 ", printed
    )
    printed = run("-m", "torch_ocl", "check", "integers", status=1, **OVERRUN).stdout
    assert "FAILED: a kernel wrote past the end" in printed


def test_a_script_that_never_uses_the_device_is_no_pass(tmp_path):
    (tmp_path / "idle.py").write_text("import torch; torch.ones(2).sum()")
    assert (
        "Nothing was compared"
        in python("-m", "torch_ocl", "check", tmp_path / "idle.py", status=1).stdout
    )
    assert "there is no script" in python("-m", "torch_ocl", "check", "gone.py", status=2).stderr


def test_rounding_and_ties_are_no_difference():
    aten, x = torch.ops.aten, torch.randn(100_000)
    cancelling = torch.cat([x * 1000, -x.flip(0) * 1000]).to("ocl")
    assert find_difference(Call.of(aten.sum.default, (cancelling,), {})) is None
    assert find_difference(Call.of(aten.topk.default, (x.round().to("ocl"), 50), {})) is None


@pytest.mark.parametrize("dtype, error", [(torch.float32, 1e-3), (torch.bfloat16, 0.2)])
def test_one_wrong_element_is_a_difference(monkeypatch, dtype, error):
    a = torch.randn(30, 30, dtype=dtype).to("ocl")
    call = Call.of(torch.ops.aten.mm.default, (a, a.t()), {})
    results = call.on_device()
    assert find_difference(call) is None
    results["result"][3, 3] *= 1 + error
    monkeypatch.setattr(Call, "on_device", lambda _: results)
    assert "differs in 1 of 900 elements. The first, at [3, 3]" in find_difference(call)


def test_a_reproduction_holds_none_of_the_data():
    table, ids = torch.full((70_000, 2), 0.7654321), torch.tensor([31337, 54321])
    call = Call.of(torch.ops.aten.embedding.default, (table.to("ocl"), ids.to("ocl")), {})
    program, reproduces = reproduction(call)
    assert not reproduces and not re.search("765|31337|54321", program)
    assert "torch.randint(1, 32769, [2])" in program
