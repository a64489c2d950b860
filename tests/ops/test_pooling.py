import math

import pytest
import torch
import torch.nn.functional as F
from helpers import FLOATS, check, in_both_formats, random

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


@pytest.mark.parametrize("shape", [(2, 1, 70, 601), (1, 2, 1, 9001), (99, 3, 7, 7)])
def test_images_of_many_tiles_and_tiles_of_many_images(shape):
    x = random(*shape)
    check(lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True), x, grad=True)
    check(lambda x: F.avg_pool2d(x, 3, 1, 1), x, grad=True)
    check(lambda x: F.adaptive_avg_pool2d(x, (31, 250)), x, grad=True)


def test_large_windows():
    x = random(2, 3, 61, 75)
    check(lambda x: F.max_pool2d(x, 20, 9, return_indices=True), x, grad=True)
    check(lambda x: F.adaptive_avg_pool2d(x, (2, 3)), x, grad=True)
    for y in (x, x[0], x.contiguous(memory_format=torch.channels_last)):
        check(lambda y: (F.avg_pool2d(y, (9, 20), 7), F.adaptive_avg_pool2d(y, (1, 3))), y)
    check(lambda x: F.avg_pool2d(x, 9, divisor_override=-3), x)


def test_max_pool_with_ties_and_nan():
    x = random(1, 3, 20, 20).relu()
    x[0, 0, 3, 3], x[0, 1] = math.nan, -math.inf
    check(lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), x)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.avg_pool2d(x, 2),
        lambda x: F.avg_pool2d(x, (3, 4), 2, 1, ceil_mode=True),
        lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        lambda x: F.avg_pool2d(x, 2, 3, divisor_override=5),
        lambda x: F.adaptive_avg_pool2d(x, (7, 10)),
        lambda x: F.adaptive_avg_pool2d(x, (50, 61)),
    ],
)
def test_average_pool(layout, pool):
    check(pool, random(3, 11, 37, 45).contiguous(memory_format=layout), grad=True)


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool3d(x, 3, 2, 1, (1, 2, 1), ceil_mode=True),
        lambda x: F.avg_pool3d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        lambda x: F.adaptive_avg_pool3d(x, (4, 30, 5)),
        lambda x: F.adaptive_max_pool3d(x, (4, 30, 5)),
    ],
)
def test_pooling_volumes(pool):
    for x in in_both_formats(random(2, 3, 9, 14, 17)):
        check(pool, x, grad=True)


@pytest.mark.sample(2)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_the_first_maximum_of_a_volume_wins_and_the_last_nan(dtype):
    values = torch.tensor([-torch.inf] * 20 + [-1, 0, 0, 1, torch.nan], dtype=dtype)
    x = values[torch.randint(len(values), (2, 3, 7, 9, 21))]
    check(lambda x: F.max_pool3d(x, (2, 2, 3), 1, 1, (1, 2, 2), return_indices=True), x)
    check(lambda x: F.adaptive_max_pool3d(x, (3, 4, 8), return_indices=True), x)


@pytest.mark.parametrize("size", [(7, 7), (3, 25), (20, 2)])
def test_adaptive_averages_of_uneven_windows(size):
    check(lambda x: F.adaptive_avg_pool2d(x, size), random(2, 3, 20, 19), grad=True)


def test_averages_of_integers_are_truncated():
    x = torch.randint(-99, 99, (2, 3, 9, 10, 11))
    check(lambda x: (F.avg_pool2d(x[0], 3, 2, 1), F.avg_pool3d(x, 3, 2, 1)), x)
