import pytest
import torch
from helpers import check


@pytest.mark.parametrize("dim", [None, 0, 1])
def test_unique(dim):
    x = torch.randint(2, (3000, 11))
    for function in (torch.unique, torch.unique_consecutive):
        check(lambda x, f=function: f(x, return_inverse=True, return_counts=True, dim=dim), x)
