"""Fourier transforms of any length: Stockham passes for small factors, and else Bluestein's."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _C
from ._engines import count_to, launch, need_room

_RADICES = (8, 4, 2, 3, 5, 7, 11, 13)


def _radices(length: int) -> list[int] | None:
    found = []
    for radix in _RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else None


def _roots(count: int, like: Tensor) -> Tensor:
    """exp(-2 pi i k / count)."""
    roots = like.new_empty(count)
    launch("fft.cl", "roots_of_unity", like.dtype, count, roots, count)
    return roots


def _stockham(x: Tensor, radices: list[int], forward: bool, scale: float) -> Tensor:
    _, length, inner = x.shape
    roots, done = _roots(length, x), 1
    for radix in radices:
        out, items = torch.empty_like(x), x.numel() // radix
        extents = map(_C.extent, (inner, done, length // radix // done, items))
        factor = scale if done == 1 else 1.0
        arguments = out, x, roots, *extents, forward, factor
        launch("fft.cl", "fft_pass", x.dtype, items, *arguments, RADIX=radix)
        x, done = out, done * radix
    return x


def _bluestein(x: Tensor, forward: bool, scale: float) -> Tensor:
    """The transform is a convolution with a chirp, which any longer transform can do."""
    length = x.size(1)
    size = 1 << (2 * length - 2).bit_length()
    need_room(x.numel() // length * size, x.dtype)
    chirp = _roots(2 * length, x)[count_to(length, x).square() % (2 * length)].view(1, -1, 1)
    chirp = chirp if forward else chirp.conj_physical()
    gap = chirp.new_zeros(1, size - 2 * length + 1, 1)
    response = _along(
        torch.cat([chirp, gap, chirp[:, 1:].flip(1)], 1).conj_physical(), 1, True, scale / size
    )
    spectrum = _along(torch.constant_pad_nd(x * chirp, (0, 0, 0, size - length)), 1, True)
    return _along(spectrum.mul_(response), 1, False)[:, :length] * chirp


def _along(x: Tensor, dim: int, forward: bool, scale: float = 1.0) -> Tensor:
    length = x.size(dim)
    if length == 1 or not x.numel():
        return x * scale
    lines = x.contiguous().view(math.prod(x.shape[:dim]), length, -1)
    radices = _radices(length)
    if radices is None:
        return _bluestein(lines, forward, scale).reshape(x.shape)
    return _stockham(lines, radices, forward, scale).view(x.shape)


def _scale(sizes: Sequence[int], normalization: int) -> float:
    """PyTorch numbers them: none, by the root of the size, and by the size."""
    return max(math.prod(sizes), 1) ** (-normalization / 2)


def _complex(x: Tensor) -> Tensor:
    dtype = torch.promote_types(x.dtype, torch.complex64)
    need_room(x.numel(), dtype)
    return x.to(dtype)


def _fft_c2c(x: Tensor, dims: Sequence[int], normalization: int, forward: bool) -> Tensor:
    result = _complex(x)
    for dim in dims:
        result = _along(result, dim, forward, _scale([x.size(dim)], normalization))
    return result.to(x.dtype, copy=not dims)


def _fft_r2c(x: Tensor, dims: Sequence[int], normalization: int, one_sided: bool) -> Tensor:
    *others, last = dims
    result = _along(_complex(x), last, True, _scale([x.size(last)], normalization))
    if one_sided:
        result = result.narrow(last, 0, x.size(last) // 2 + 1)
    return _fft_c2c(result, others, normalization, True).to(x.dtype.to_complex())


def _fft_c2r(x: Tensor, dims: Sequence[int], normalization: int, length: int) -> Tensor:
    *others, last = dims
    half = _complex(x).narrow(last, 0, length // 2 + 1)
    if others:
        half = _fft_c2c(half, others, normalization, False)
    need_room(half.numel() // half.size(last) * length, half.dtype)
    mirror = half.narrow(last, 1, (length - 1) // 2).flip(last).conj_physical_()
    result = _along(torch.cat([half, mirror], last), last, False, _scale([length], normalization))
    return result.real.to(x.dtype.to_real(), copy=True)
