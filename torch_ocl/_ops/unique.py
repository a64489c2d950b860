"""Distinct values and slices."""

import torch
from torch import Tensor

from ._engines import check, need_room, wrap_dim
from .histogram import tally

Three = tuple[Tensor, Tensor, Tensor]

_COUNTED = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_MANY = 1 << 14  # fewer are sorted sooner than their range is read


def _starts(lines: Tensor) -> Tensor:
    """Whether each element or row differs from the one before."""
    starts = lines.new_ones(len(lines), dtype=torch.bool)
    differs = lines[1:] != lines[:-1]
    starts[1:] = differs.flatten(1).any(1) if lines.dim() > 1 else differs
    return starts


def _numbers(starts: Tensor, order: Tensor | None) -> Tensor:
    """The number of each one's run, at the place that it was sorted from."""
    numbers = starts.cumsum(0).sub_(1)
    return numbers if order is None else torch.empty_like(numbers).scatter_(0, order, numbers)


def _runs(lines: Tensor, order: Tensor | None, with_inverse: bool, with_counts: bool) -> Three:
    starts = _starts(lines)
    firsts = starts.nonzero().squeeze(1)
    return (
        lines.index_select(0, firsts) if len(lines) else lines.clone(),
        _numbers(starts, order) if with_inverse else firsts.new_empty(0),
        firsts.diff(append=firsts.new_full((1,), len(lines)))
        if with_counts
        else firsts.new_empty(0),
    )


def _ranks(x: Tensor) -> Tensor:
    values, order = x.reshape(-1).sort()
    return _numbers(_starts(values), order).view(x.shape)


def _row_order(rows: Tensor) -> Tensor:
    """The lexicographic order. Each step ranks pairs of columns as one, and so halves them."""
    while rows.size(1) > 1:
        ranks = torch.nn.functional.pad(_ranks(rows), (0, rows.size(1) % 2))
        rows = ranks[:, 1::2].add(ranks[:, ::2], alpha=rows.numel())
    return rows[:, 0].argsort()


def _by_counting(x: Tensor, with_inverse: bool, with_counts: bool) -> Three | None:
    """For many integers in a small range."""
    if x.dtype not in _COUNTED or x.numel() < _MANY:
        return None
    low, high = torch.stack(x.aminmax()).tolist()
    if high - low >= x.numel():
        return None
    bins = x.long() - low if low else x.long()
    counts = tally(bins.reshape(-1), high - low + 1)
    present = counts.nonzero().squeeze(1)
    return (
        (present + low).to(x.dtype),
        _numbers(counts > 0, None).take(bins) if with_inverse else present.new_empty(0),
        counts[present] if with_counts else present.new_empty(0),
    )


def _flat(x: Tensor, sort: bool, with_inverse: bool, with_counts: bool) -> Three:
    need_room(x.numel() * (sort or with_inverse))
    if sort and (counted := _by_counting(x, with_inverse, with_counts)):
        return counted
    lines, order = x.reshape(-1).sort() if sort else (x.reshape(-1), None)
    values, inverse, counts = _runs(lines, order, with_inverse, with_counts)
    return values, inverse.view(x.shape) if with_inverse else inverse, counts


def _slices(x: Tensor, dim: int, sort: bool) -> Three:
    """Like the CPU, it gives the inverse and the counts whether or not they are wanted."""
    check(x.dim(), f"Dimension specified as {dim} but tensor has no dimensions", IndexError)
    need_room(x.numel() * sort)
    rows = x.movedim(wrap_dim(dim, x), 0)
    check(
        0 not in rows.shape[1:],
        "There are 0 sized dimensions, and they aren't selected, so unique cannot be applied",
    )
    order = _row_order(rows.reshape(len(rows), -1)) if sort and len(rows) else None
    values, inverse, counts = _runs(rows if order is None else rows[order], order, True, True)
    return values.movedim(0, dim), inverse, counts


def _unique2(x: Tensor, _sorted: bool, with_inverse: bool, with_counts: bool) -> Three:
    return _flat(x, True, with_inverse, with_counts)


def _unique(x: Tensor, _sorted: bool, with_inverse: bool) -> tuple[Tensor, Tensor]:
    return _flat(x, True, with_inverse, False)[:2]


def unique_dim(x: Tensor, dim: int, *_: bool) -> Three:
    return _slices(x, dim, sort=True)


def unique_dim_consecutive(x: Tensor, dim: int, *_: bool) -> Three:
    return _slices(x, dim, sort=False)


def unique_consecutive(x: Tensor, with_inverse: bool, with_counts: bool, dim: int | None) -> Three:
    if dim is None or (dim == 0 and x.dim() == 1):
        return _flat(x, False, with_inverse, with_counts)
    return _slices(x, dim, sort=False)
