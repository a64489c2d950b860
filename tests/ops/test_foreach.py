import pytest
import torch
from helpers import FLOATS, check, random

from torch_ocl import _C

SHAPES = [(3,), (), (0, 4), (70_001,), (33, 65), *[(n,) for n in range(1, 70)]]
NUMBERS = [0.5 + n / 8 for n in range(len(SHAPES))]


def lists(count, dtype=torch.float32):
    return [[random(*shape, dtype=dtype).abs() + 0.5 for shape in SHAPES] for _ in range(count)]


@pytest.mark.parametrize(
    "name, count, rest",
    [
        *[
            (name, 1, [2.5])
            for name in ("add", "sub", "mul", "div", "pow", "clamp_min", "clamp_max")
        ],
        *[(name, 2, []) for name in ("add", "sub", "mul", "div", "maximum", "minimum")],
        *[
            (name, 1, [])
            for name in ("neg", "abs", "sign", "reciprocal", "sqrt", "rsqrt", "exp", "log")
        ],
        ("mul", 1, [NUMBERS]),
        ("addcmul", 3, [0.3]),
        ("addcdiv", 3, [NUMBERS]),
        ("lerp", 2, [0.3]),
    ],
)
def test_pointwise(name, count, rest):
    def apply(*tensors):
        getattr(torch, f"_foreach_{name}_")(*tensors, *rest)
        return tensors

    check(apply, *lists(count))


@pytest.mark.parametrize("dtype", FLOATS)
def test_dtypes_and_new_results(dtype):
    check(lambda a, b: torch._foreach_add(a, b, alpha=2), *lists(2, dtype))
    check(torch._foreach_norm, *lists(1, dtype))


def test_a_tensor_as_the_number():
    check(torch._foreach_mul, *lists(1), torch.tensor(3.0))
    check(lambda a: torch._foreach_mul(a, torch.tensor(3.0)), *lists(1))


def test_copy_zero_and_norm():
    check(lambda a, b: (torch._foreach_copy_(a, b), torch._foreach_zero_(b), a, b)[2:], *lists(2))
    check(lambda a: torch._foreach_norm(a, 1), *lists(1))


def test_lists_that_do_not_fit_take_the_loop():
    a = [random(4, 6).t(), random(9)[::2], random(3, dtype=torch.int64)]
    check(torch._foreach_add, a, [random(6, 4), random(1), random(3)], exact=True)
    with pytest.raises(RuntimeError, match="same number of tensors"):
        torch._foreach_add([torch.ones(1, device="ocl")] * 2, [torch.ones(1, device="ocl")])


def test_few_launches_and_a_new_version():
    tensors = [t.to("ocl") for t in lists(1)[0]]
    before = _C.activity()["launches"], tensors[0]._version
    torch._foreach_mul_(tensors, 2)
    assert _C.activity()["launches"] - before[0] == 2
    assert tensors[0]._version == before[1] + 1
