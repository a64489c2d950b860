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


def test_a_probability_out_of_range_is_reported():
    with pytest.raises(RuntimeError, match="all elements of input should be between 0 and 1"):
        F.binary_cross_entropy(
            torch.full((3,), 2.0, device="ocl"), torch.ones(3, device="ocl")
        ).item()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_smooth_l1(reduction):
    def loss(x, y):
        return F.smooth_l1_loss(x, y, reduction=reduction, beta=0.7)

    check(loss, random(40, 33), random(40, 33), grad=True)
    check(loss, random(0, 3), random(0, 3))
