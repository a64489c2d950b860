import math

import pytest
import torch
from helpers import FLOATS, assert_matches, check, random


@pytest.mark.parametrize("function", [torch.softmax, torch.log_softmax])
@pytest.mark.parametrize(
    "shape, dim",
    [
        *[(shape, 1) for shape in [(300, 10), (70, 49), (17, 255), (3, 257), (2, 70_001)]],
        *[(shape, 1) for shape in [(300, 3), (70, 20), (3, 8200), (5, 33, 19), (2, 4100, 3)]],
        ((40, 64), 0),
    ],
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


def test_long_rows_that_begin_masked():
    x = random(4, 9001)
    x[0, :8000], x[1, 1:], x[2, 5000], x[3] = -math.inf, -math.inf, math.nan, torch.finfo().min
    check(lambda x: (x.softmax(1), x.log_softmax(1)), x)


def test_rows_at_an_odd_offset():
    check(lambda x: x.softmax(1), random(1 + 9 * 64)[1:].view(9, 64), grad=True)


def test_equal_scores_get_equal_shares():
    x = torch.randint(5, (2, 9001)).float()
    assert len(x.to("ocl").softmax(1)[0].cpu().unique()) == 5


@pytest.mark.parametrize("function", [torch.softmax, torch.log_softmax])
@pytest.mark.parametrize("shape", [(1_100_000,), (400_000, 3)])
def test_few_long_lines(function, shape):
    x = random(*shape)
    x[:1000] = -math.inf
    check(lambda x: function(x, 0), x, grad=True)
    assert_matches(
        function(x.half().to("ocl"), 0, torch.float32),
        function(x.half().double(), 0),
        torch.float32,
    )
