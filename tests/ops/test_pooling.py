import math

import pytest
import torch
import torch.nn.functional as F
from helpers import FLOATS, check, random

LAYOUTS = [torch.contiguous_format, torch.channels_last]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "geometry", [(2, 2, 0, 1, False), (3, 2, 1, 1, True), ((2, 5), (3, 1), (1, 2), (2, 1), False)]
)
def test_max_pool(layout, geometry):
    x = random(3, 11, 37, 45).contiguous(memory_format=layout)
    check(lambda x: F.max_pool2d(x, *geometry, return_indices=True), x, grad=True)


@pytest.mark.parametrize("dtype", FLOATS[1:])
def test_max_pool_dtypes(dtype):
    check(lambda x: F.max_pool2d(x, 2), random(2, 20, 21, dtype=dtype), grad=True)


def test_max_pool_with_ties_and_nan():
    x = random(1, 3, 20, 20).relu()
    x[0, 0, 3, 3], x[0, 1] = math.nan, -math.inf
    check(lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), x)
