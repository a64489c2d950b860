import pytest
import torch
from expecttest import assert_expected_inline
from helpers import message_of, python, run_code

# PyTorch keeps this operator for its own tests, so it will never have a kernel.
add_list = torch.ops.aten._test_optional_floatlist


def test_is_counted_and_right(allow_fallback):
    for _ in range(2):
        sums = add_list(torch.tensor([2.0, 3.0], device="ocl"), [0.5, 4])
    assert sums.is_ocl and sums.tolist() == [2.5, 7]
    assert torch.ocl.fallback_counts() == {"aten::_test_optional_floatlist": 2}


def test_warns_once_by_default():
    code = (
        f"import torch, torch_ocl\nfor _ in 'ab':\n  torch.ops.{add_list}(torch.ones(1).ocl(), [1])"
    )
    warnings = python("-Walways", "-c", code, TORCH_OCL_FALLBACK=None).stderr
    assert warnings.count("_floatlist has no OpenCL kernel, so it runs on the CPU") == 1


def test_can_be_forbidden():
    assert_expected_inline(
        message_of(NotImplementedError, add_list, torch.ones(1).to("ocl"), [1]),
        """aten::_test_optional_floatlist has no OpenCL kernel, and TORCH_OCL_FALLBACK=error forbids running it on the CPU""",
    )


def test_serves_a_dtype_that_a_kernel_lacks():
    code = """
        x = torch.tensor([1e-300, -2.5], dtype=torch.float64)
        print(x.to("ocl").sort().values.tolist(), torch.ocl.fallback_counts())
    """
    assert_expected_inline(
        run_code(code, TORCH_OCL_DISABLE="fp64", TORCH_OCL_FALLBACK="allow"),
        """[-2.5, 1e-300] {'aten::sort.stable': 1}\n""",
    )


def test_a_dtype_that_the_cpu_refuses_too(allow_fallback):
    with pytest.raises(RuntimeError, match="not implemented for 'Long'"):
        torch.ones(3, dtype=torch.long, device="ocl").softmax(0)
    assert not torch.ocl.fallback_counts()


def test_follows_the_devices_generator():
    code = """
        def draw(**how):
            return torch.poisson(torch.full((50,), 9.0, device="ocl").double(), **how).tolist()

        host = torch.get_rng_state()
        torch.ocl.manual_seed(3)
        assert draw() == draw(generator=torch.Generator("ocl").manual_seed(3)) != draw()
        print(torch.get_rng_state().equal(host), torch.ocl.fallback_counts()["aten::poisson"])
    """
    assert run_code(code, TORCH_OCL_DISABLE="fp64", TORCH_OCL_FALLBACK="allow") == "True 3\n"


def test_float64_without_fp64_is_announced_and_keeps_side_effects():
    code = """
        net = torch.nn.Sequential(torch.nn.Conv1d(2, 2, 2), torch.nn.BatchNorm1d(2)).double()
        x = torch.randn(3, 2, 5).double()
        results = []
        for model in (net, __import__("copy").deepcopy(net).to("ocl")):
            model(x.to(model[0].bias.device)).sin().sum().backward()
            results.append([model[1].running_var, model[0].weight.grad])
        torch.testing.assert_close(*results, check_device=False)
        print({"aten::convolution", "aten::native_batch_norm"} <= torch.ocl.fallback_counts().keys())
    """
    assert run_code(code, TORCH_OCL_DISABLE="fp64", TORCH_OCL_FALLBACK="allow") == "True\n"
