import pytest
import torch
from helpers import check


@pytest.mark.parametrize("dim", [None, 0, 1])
def test_unique(dim):
    x = torch.randint(2, (3000, 11))
    for function in (torch.unique, torch.unique_consecutive):
        check(lambda x, f=function: f(x, return_inverse=True, return_counts=True, dim=dim), x)


@pytest.mark.parametrize(
    "dtype, low, high",
    [(torch.int8, -128, 128), (torch.int64, 2**62, 2**62 + 9000), (torch.int32, -(2**31), 2**31)],
)
def test_many_integers(dtype, low, high):
    x = torch.randint(low, high, (200, 100), dtype=dtype).t()
    check(lambda x: (x.unique(), x.unique(return_inverse=True, return_counts=True)), x)
