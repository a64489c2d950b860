import pytest
import torch
import torch.nn.functional as F
from helpers import check, in_both_formats, need, random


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


@pytest.mark.skipif(
    not hasattr(torch.ops.aten, "_upsample_lanczos2d_aa"), reason="this torch lacks it"
)
def test_lanczos():
    check(
        lambda x: F.interpolate(x, (7, 40), mode="lanczos", antialias=True),
        random(1, 3, 20, 9),
        grad=True,
    )
