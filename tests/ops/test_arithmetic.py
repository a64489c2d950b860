import torch
from helpers import check, to_device


def test_wide_integers_are_exact():
    x = torch.tensor([2**55 + 9, -(7**20), 20_000_001, -5, 0])
    check(lambda x: (x + 3**25, x // -7, x % -7, x.fmod(7), x.abs(), x.clamp(max=2**55 + 8)), x)


def test_integer_division_by_zero_does_not_crash():
    x = to_device(torch.tensor([7, -(2**63)]))
    assert x.div(to_device(torch.tensor([0, -1])), rounding_mode="trunc").tolist() == [0, -(2**63)]


def test_abs_takes_bool_as_cuda_does():
    assert torch.tensor([True, False], device="ocl").abs().tolist() == [True, False]
