import math

import pytest
import torch
from helpers import FLOATS, assert_matches, check, random


@pytest.mark.parametrize("function", [torch.softmax, torch.log_softmax])
@pytest.mark.parametrize(
    "shape, dim", [((300, 10), 1), ((3, 257), 1), ((2, 70_001), 1), ((5, 33, 19), 1), ((40, 64), 0)]
)
def test_rows_and_columns(function, shape, dim):
    check(lambda x: function(x, dim), random(*shape), grad=True)


@pytest.mark.parametrize("dtype", FLOATS[1:])
def test_dtypes(dtype):
    x = random(37, 1030, dtype=dtype)
    check(lambda x: x.softmax(1), x, grad=True)
    assert_matches(x.to("ocl").softmax(1, torch.float32), x.float().softmax(1))


def test_extreme_rows():
    x = random(5, 100) + 10_000
    x[0, 3], x[1, 99], x[2], x[3, :50] = math.nan, math.inf, -math.inf, -math.inf
    check(lambda x: (x.softmax(1), x.log_softmax(1)), x)
