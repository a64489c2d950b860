import pytest
import torch
import torch.nn.functional as F
from helpers import FLOATS, check, random

REDUCTIONS = ["mean", "sum", "none"]


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("shape", [(3001, 10), (4, 7, 9, 11)])
def test_cross_entropy(reduction, shape):
    weight = random(shape[1]).abs()
    target = torch.randint(shape[1], (shape[0], *shape[2:]))

    def loss(x, target):
        return F.cross_entropy(x, target, weight.to(x), ignore_index=3, reduction=reduction)

    check(loss, random(*shape), target, grad=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_mean_over_more_terms_than_float16_can_count(dtype):
    check(F.nll_loss, random(70_000, 2, dtype=dtype) - 1, torch.randint(2, (70_000,)))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_mse(reduction):
    check(
        lambda x, y: F.mse_loss(x, y, reduction=reduction),
        random(50, 70),
        random(70, 50).t(),
        grad=True,
    )
