import pytest
import torch
from helpers import check, random


@pytest.mark.parametrize("dim", [0, 2])
def test_weight_norm(dim):
    v = random(4, 5, 6)
    check(
        lambda v, g: torch._weight_norm(v, g, dim),
        v,
        torch.norm_except_dim(v, 2, dim) + 1,
        grad=True,
    )
