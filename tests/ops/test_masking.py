import pytest
import torch
from helpers import check, random


@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (300, 7, 1100)])
def test_nonzero_and_masked_select(shape):
    check(lambda x: (x.relu().nonzero(), x.masked_select(x > 1)), random(*shape))


@pytest.mark.parametrize("diagonal", [0, -3, 2, 2**62])
def test_triangles(diagonal):
    check(lambda x: (x.tril(diagonal), x.mT.triu(diagonal)), random(2, 30, 41))


def test_masked_fill_broadcasts_its_mask():
    check(
        lambda x, mask: x.masked_fill(mask, -torch.inf), random(5, 33), random(33, dtype=torch.bool)
    )
