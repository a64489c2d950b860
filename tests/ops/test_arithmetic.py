from functools import partial

import pytest
import torch
from helpers import check, to_device


def test_wide_integers_are_exact():
    x = torch.tensor([2**55 + 9, -(7**20), 20_000_001, -5, 0])
    check(lambda x: (x + 3**25, x // -7, x % -7, x.fmod(7), x.abs(), x.clamp(max=2**55 + 8)), x)


def test_the_one_integer_quotient_that_overflows_does_not_crash():
    x = to_device(torch.tensor([7, -(2**63)]))
    assert x.div(to_device(torch.tensor([1, -1])), rounding_mode="trunc").tolist() == [7, -(2**63)]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64], ids=str)
@pytest.mark.parametrize(
    "divide",
    [torch.floor_divide, torch.remainder, torch.fmod, partial(torch.div, rounding_mode="trunc")],
    ids=["floor", "remainder", "fmod", "trunc"],
)
def test_integer_division_by_zero_raises(divide, dtype):
    x, y = torch.arange(37, dtype=dtype), torch.arange(38, dtype=dtype).flip(0)
    on_device = to_device(x), to_device(y)
    for divisor in (on_device[1][1:], 0):
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            divide(on_device[0], divisor).cpu()
    # The zero is now just past the end.
    assert divide(on_device[0], on_device[1][:37]).cpu().equal(divide(x, y[:37]))


def test_abs_takes_bool_as_cuda_does():
    assert torch.tensor([True, False], device="ocl").abs().tolist() == [True, False]
