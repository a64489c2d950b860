"""Distinct values and slices."""

import torch
from torch import Tensor

from ._engines import check, need_room, wrap_dim

Three = tuple[Tensor, Tensor, Tensor]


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


def _flat(x: Tensor, sort: bool, with_inverse: bool, with_counts: bool) -> Three:
    need_room(x.numel() * (sort or with_inverse))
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
