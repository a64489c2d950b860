"""Fourier transforms of any length: Stockham passes for small factors, and else Bluestein's."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._ocl import get_device_properties
from ._arguments import constants
from ._engines import launcher, need_room, widened

_LARGEST_PRIME = 61


def _primes(length: int) -> list[int] | None:
    """Its prime factors, the largest first, if they are all small."""
    found = []
    for prime in range(2, _LARGEST_PRIME + 1):
        while length % prime == 0:
            found.append(prime)
            length //= prime
    return found[::-1] if length == 1 else None


def _sizes(primes: list[int], longest: int) -> list[int]:
    """Groups the factors into few passes of about equal size."""
    for count in itertools.count(1):
        sizes = [1] * count
        for prime in primes:
            sizes[sizes.index(min(sizes))] *= prime
        if max(sizes) <= longest:
            break
    return sizes


def _roots(count: int, like: Tensor) -> Tensor:
    """The two tables from which kernels take exp(-2 pi i k / count)."""
    items = constants.FINE_ROOTS + -(-count // constants.FINE_ROOTS)
    roots = like.new_empty(items)
    launcher("fft.cl", "roots_of_unity", like.dtype, items)(roots=roots, count=count, items=items)
    return roots


def _stockham(x: Tensor, primes: list[int], forward: bool, scale: float) -> Tensor:
    (_, length, inner), real = x.shape, x.dtype.to_real()
    on_cpu, roots, done = _C.on_cpu_schedule(), _roots(length, x), 1
    # With its spare copy and its roots, the longest line takes 28 KiB of local memory, or 14.
    is_roomy = on_cpu or get_device_properties(x.device).local_memory_size >= 32 << 10
    longest = (8192 if is_roomy else 4096) // x.itemsize
    room = longest if on_cpu else longest * 5 // 4
    options: dict[str, Any] = dict(group=256, vectors=on_cpu, ROOM=room, LONGEST=longest)
    # Lines that lie side by side are taken several at a time, so that loads are wide.
    alone = length <= longest and (inner == 1 or on_cpu)
    for size in _sizes(primes, longest if alone else 256 if on_cpu else longest // 4):
        out, lines = torch.empty_like(x), x.numel() // size
        shift = 0 if on_cpu else max(s for s in range(6) if (1 << s | 1) * size <= room)
        groups = -(-lines // (_C.lanes(real) if on_cpu else 1 << shift))
        run = launcher("fft.cl", "fft_pass", real, groups, **options)
        counts = dict(inner=inner, done=done, left=length // size // done, lines=lines, size=size)
        run(out=out, source=x, roots=roots, **counts, wave_bits=shift, forward=forward, scale=scale)
        x, done, scale = out, done * size, 1.0
    return x


def _bluestein(x: Tensor, forward: bool, scale: float) -> Tensor:
    """The transform is a convolution with a chirp, which any longer transform can do."""
    length = x.size(1)
    size = 1 << (2 * length - 2).bit_length()
    need_room(x.numel() // length * size, x.dtype)
    chirp = x.new_empty(1, length, 1)
    launcher("fft.cl", "chirp", x.dtype, length)(out=chirp, count=length, forward=forward)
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
    primes = _primes(length)
    if primes is None:
        return _bluestein(lines, forward, scale).reshape(x.shape)
    return _stockham(lines, primes, forward, scale).view(x.shape)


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


def _untangled(x: Tensor, half: int, forward: bool) -> Tensor:
    """Between the spectrum of a real line's pairs, taken as complex numbers, and its own."""
    out = x.new_empty(*x.shape[:-1], half + forward)
    on_cpu, roots, x = _C.on_cpu_schedule(), _roots(2 * half, x), x.contiguous()
    run = 256 if on_cpu else 1
    runs = -(-(half // 2 + 1) // run)
    items = x.numel() // x.size(-1) * runs
    untangle = launcher("fft.cl", "untangle", x.dtype, items, vectors=on_cpu, RUN=run)
    untangle(out=out, source=x, roots=roots, pairs=half, runs=runs, items=items, forward=forward)
    return out


def _from_real(x: Tensor, dim: int, scale: float) -> Tensor:
    """The first half of the spectrum, by a transform of half the length, which must be even."""
    lines = widened(x).movedim(dim, -1).contiguous()
    need_room(x.numel() // x.size(dim) * (x.size(dim) + 2), lines.dtype)
    if lines.storage_offset() % 2:
        lines = lines.clone()
    pairs = lines.view(-1).view(lines.dtype.to_complex()).view(*lines.shape[:-1], -1)
    spectrum = _along(pairs, pairs.dim() - 1, True, scale)
    return _untangled(spectrum, pairs.size(-1), True).movedim(-1, dim)


def _fft_r2c(x: Tensor, dims: Sequence[int], normalization: int, one_sided: bool) -> Tensor:
    *others, last = dims
    length, scale = x.size(last), _scale([x.size(last)], normalization)
    if one_sided and length % 2 == 0 and x.numel():
        result = _from_real(x, last, scale)
    else:
        result = _along(_complex(x), last, True, scale)
        result = result.narrow(last, 0, length // 2 + 1).contiguous() if one_sided else result
    if others:
        result = _fft_c2c(result, others, normalization, True)
    return result.to(x.dtype.to_complex())


def _fft_c2r(x: Tensor, dims: Sequence[int], normalization: int, length: int) -> Tensor:
    *others, last = dims
    half = _complex(x).narrow(last, 0, length // 2 + 1)
    if others:
        half = _fft_c2c(half, others, normalization, False)
    if length % 2 == 0 and length and half.numel():
        spectrum = _untangled(half.movedim(last, -1), length // 2, False)
        pairs = _along(spectrum, spectrum.dim() - 1, False, _scale([length], normalization))
        return torch.view_as_real(pairs).flatten(-2).movedim(-1, last).to(x.dtype.to_real())
    need_room(half.numel() // half.size(last) * length, half.dtype)
    mirror = half.narrow(last, 1, (length - 1) // 2).flip(last).conj_physical_()
    result = _along(torch.cat([half, mirror], last), last, False, _scale([length], normalization))
    return result.real.to(x.dtype.to_real(), copy=True)
