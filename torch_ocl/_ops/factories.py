"""Tensors computed from their own indices."""

import math

import torch
from torch import Tensor

from .. import _C
from ._engines import Pointwise, check, count_to, math_type

# Each half counts from its own end, so that both ends are exact.
_EVENLY = Pointwise(
    "i",
    "i < floor(steps / 2) ? fma(step, i, start) : fma(-step, steps - 1 - i, end)",
    scalars="start end step steps",
)


def _evenly(start: complex, end: complex, steps: int, dtype: torch.dtype, like: Tensor) -> Tensor:
    check(steps >= 0, "number of steps must be non-negative")
    if dtype.is_complex:
        parts = zip((start.real, start.imag), (end.real, end.imag), strict=True)
        real, imaginary = (_evenly(*pair, steps, dtype.to_real(), like) for pair in parts)
        return torch.complex(real, imaginary)
    # PyTorch spaces integers in float64.
    dtype = math_type(dtype) if dtype.is_floating_point else torch.float64
    start, end = start.real, (end if steps > 1 else start).real
    step = (end - start) / max(steps - 1, 1)
    if dtype == torch.float64 and not _C.has_fp64(like.get_device()):
        places = count_to(steps, like).to(dtype)
        first, second = places[: steps // 2], places[: steps - steps // 2].flip(0)
        return torch.cat([first * step + start, second * -step + end])
    return _EVENLY(count_to(steps, like).to(dtype), scalars=(start, end, step, steps))


def _shaped_for(result: Tensor, out: Tensor) -> Tensor:
    """An out with the right number of elements keeps its shape."""
    return result.to(out.dtype).view(out.shape if out.numel() == result.numel() else -1)


def linspace(start: complex, end: complex, steps: int, out: Tensor) -> Tensor:
    if not (out.is_floating_point() or out.is_complex()):
        start, end = int(start.real), int(end.real)
    return _shaped_for(_evenly(start, end, steps, out.dtype, out), out)


def logspace(start: complex, end: complex, steps: int, base: float, out: Tensor) -> Tensor:
    if steps > 1 and not (out.is_floating_point() or out.is_complex()):
        start, end = int(start.real), int(end.real)
    return _shaped_for(base ** _evenly(start, end, steps, out.dtype, out), out)


def range_out(start: float, end: float, step: float, out: Tensor) -> Tensor:
    check(step, "step must be nonzero")
    check(math.isfinite(start + end), f"unsupported range: {start} -> {end}")
    check((end - start) * step >= 0, "upper bound and lower bound inconsistent with step sign")
    count = int((end - start) / step + 1)
    beyond = start + step * (count - 0.5 * out.is_floating_point())
    return _shaped_for(torch.arange(start, beyond, step, dtype=out.dtype, device=out.device), out)


def eye_m_out(rows: int, columns: int, out: Tensor) -> Tensor:
    for name, size in (("n", rows), ("m", columns)):
        check(size >= 0, f"{name} must be greater or equal to 0, got {size}")
    result = out.new_zeros(rows, columns)
    result.diagonal().fill_(1)
    return result


def eye_out(size: int, out: Tensor) -> Tensor:
    return eye_m_out(size, size, out)


def _below_diagonal(rows: int, columns: int, offset: int) -> int:
    """The sum of `_diagonal`, which a wait for the device would give too."""

    def up_to(end: int) -> int:
        rising = min(max(end, 0), columns)
        return rising * (rising - 1) // 2 + max(end - columns, 0) * columns

    return up_to(offset + rows) - up_to(offset)


def _triangle_indices(first: Tensor, end: Tensor, size: int, dtype: torch.dtype | None) -> Tensor:
    """Of the `size` columns from `first` to `end` in each row."""
    counts = end - first
    rows = torch.repeat_interleave(counts, output_size=size) if len(counts) else counts
    columns = count_to(len(rows), rows) + (end - counts.cumsum(0))[rows]
    return torch.stack([rows, columns]).to(dtype if isinstance(dtype, torch.dtype) else torch.long)


def _diagonal(rows: int, columns: int, offset: int) -> Tensor:
    for name, size in (("row", rows), ("col", columns)):
        check(size >= 0, f"{name} must be non-negative, got{size}")
    return torch.arange(offset, offset + rows, device="ocl").clamp_(0, columns)


def tril_indices(rows: int, columns: int, offset: int, dtype: torch.dtype, *_: object) -> Tensor:
    end = _diagonal(rows, columns, offset + 1)
    size = _below_diagonal(rows, columns, offset + 1)
    return _triangle_indices(torch.zeros_like(end), end, size, dtype)


def triu_indices(rows: int, columns: int, offset: int, dtype: torch.dtype, *_: object) -> Tensor:
    first = _diagonal(rows, columns, offset)
    size = rows * columns - _below_diagonal(rows, columns, offset)
    return _triangle_indices(first, torch.full_like(first, columns), size, dtype)
