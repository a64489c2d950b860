"""Sampling images and volumes at the points of a grid."""

import math

import torch
from torch import Tensor

from .. import _C
from ._engines import check, floating, launcher, math_type, need_room

_TAPS = (2, 1, 4)  # along each axis, for bilinear, nearest and bicubic


def _launch(
    name: str, x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool, **rest: object
) -> None:
    dims, points = x.dim() - 2, math.prod(grid.shape[1:-1])
    check(x.dtype == grid.dtype, f"grid_sampler(): expected a grid of {x.dtype}, not {grid.dtype}")
    volume = x if dims == 3 else x.unsqueeze(2)
    size, stride = volume.shape, volume.stride()
    sampling = dict(size=size, stride=stride, points=points, padding=padding, corners=corners)
    run = launcher(
        "grid_sample.cl", name, floating(x), len(x) * points, DIMS=dims, TAPS=_TAPS[mode]
    )
    run(image=volume, grid=grid.contiguous(), s=sampling, **rest)


def grid_sampler_2d(x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool) -> Tensor:
    _C.check_grid_sampler(x, grid, mode)
    out = x.new_empty(*x.shape[:2], *grid.shape[1:-1])
    _launch("sample", x, grid, mode, padding, corners, out=out)
    return out


grid_sampler_3d = grid_sampler_2d


def grid_sampler_2d_backward(
    grad: Tensor,
    x: Tensor,
    grid: Tensor,
    mode: int,
    padding: int,
    corners: bool,
    wanted: list[bool],
) -> tuple[Tensor | None, Tensor]:
    _C.check_grid_sampler(x, grid, mode)
    check(
        grad.shape == (*x.shape[:2], *grid.shape[1:-1]) and grad.dtype == x.dtype,
        f"grid_sampler(): a gradient of shape {list(grad.shape)} and {grad.dtype} does not fit",
    )
    grad_grid, channels = grid.new_empty(grid.shape), x.size(1)
    # Each point lists the pixels that it read. Adding by that list needs no atomics, so it repeats.
    taps = (math.prod(grid.shape[:-1]), _TAPS[mode] ** (x.dim() - 2))
    if wanted[0]:
        need_room(max(math.prod(taps) * max(channels, 2), x.numel() + channels), math_type(x.dtype))
    pixels = x.new_empty(taps, dtype=torch.long) if wanted[0] else None
    weights = x.new_empty(taps, dtype=math_type(x.dtype)) if wanted[0] else None
    tensors = dict(grad=grad.contiguous(), grad_grid=grad_grid, pixels=pixels, weights=weights)
    _launch("sample_backward", x, grid, mode, padding, corners, **tensors)
    if pixels is None or weights is None:
        return None, grad_grid
    terms = weights[..., None] * grad.movedim(1, -1).reshape(taps[0], 1, channels)
    sums = weights.new_zeros(1 + len(x) * math.prod(x.shape[2:]), channels)
    sums.index_add_(0, pixels.flatten(), terms.flatten(0, 1))
    grad_x = sums[1:].view(len(x), *x.shape[2:], channels).movedim(-1, 1)
    return torch.empty_like(x).copy_(grad_x), grad_grid


grid_sampler_3d_backward = grid_sampler_2d_backward
