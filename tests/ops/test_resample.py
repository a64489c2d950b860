"""Interpolation, padding, grid sampling, and pooling over volumes."""

import pytest
import torch
import torch.nn.functional as F
from helpers import check, need, random


def in_both_formats(x):
    return [x, x.movedim(1, -1).contiguous().movedim(-1, 1)]


@pytest.mark.parametrize("size", [(64, 13), (5, 91), (50, 141)])
@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "nearest-exact"},
        {"mode": "bilinear"},
        {"mode": "bicubic", "align_corners": True},
        {"mode": "bilinear", "antialias": True},
        {"mode": "bicubic", "antialias": True},
    ],
    ids=str,
)
def test_interpolate(options, size):
    for x in in_both_formats(random(2, 7, 23, 31)):
        check(lambda x: F.interpolate(x, size, **options), x, grad=True)


@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_a_factor_that_leaves_the_size_as_it_is(mode, dims):
    check(lambda x: F.interpolate(x, scale_factor=1.09, mode=mode), random(1, 2, *[11] * dims))


def test_interpolate_volumes_and_bytes():
    check(
        lambda x: F.interpolate(x, scale_factor=1.5, mode="trilinear"),
        random(2, 3, 5, 8, 9),
        grad=True,
    )
    check(lambda x: F.interpolate(x, (9, 40)), random(2, 3, 20, 16, dtype=torch.uint8))


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_bytes_round_as_on_the_cpu(mode, antialias):
    need(torch.float64)  # for the weights
    for x in in_both_formats(torch.randint(256, (2, 3, 47, 61), dtype=torch.uint8)):
        for size in (19, 130), (101, 9), (47, 20):
            check(lambda x, size=size: F.interpolate(x, size, mode=mode, antialias=antialias), x)


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_padding(mode):
    check(lambda x: F.pad(x, (8, 3, -2, 5, 1, 0), mode), random(2, 3, 4, 20, 9), grad=True)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample(mode, padding):
    x, grid = random(2, 5, 9, 12).transpose(1, 3), random(2, 30, 40, 2)
    check(lambda x, grid: F.grid_sample(x, grid, mode, padding, False), x, grid, grad=True)
    check(
        lambda grid: F.grid_sample(x.detach().to(grid), grid, mode, padding, False), grid, grad=True
    )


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


def test_patches():
    window = {"kernel_size": (3, 2), "dilation": (1, 2), "padding": (2, 1), "stride": (2, 1)}
    check(
        lambda x: F.fold(F.unfold(x, **window).sin(), (20, 31), **window),
        random(2, 3, 20, 31),
        grad=True,
    )


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_padding_keeps_channels_last(mode, dims):
    x = in_both_formats(random(2, 3, *[5] * dims))[1]
    check(lambda x: F.pad(x, (1, 2) * dims, mode), x, grad=True)
    assert F.pad(x.to("ocl"), (1, 2) * dims, mode).stride(1) == 1
