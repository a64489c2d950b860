"""Selections whose places come from a running sum."""

import torch
from torch import Tensor

from ._engines import check, check_later, count_to, need_room


def nonzero_static(x: Tensor, size: int, filler: int, given: Tensor | None = None) -> Tensor:
    check(size >= 0, "nonzero_static: 'size' must be an non-negative integer")
    check(
        given is None or given.dtype == torch.long,
        "nonzero_static: Expected out tensor to have scalar type Long",
    )
    out = x.new_full((size, x.dim()), filler, dtype=torch.long)
    if not x.numel():
        return out
    need_room(x.numel())
    places = torch.searchsorted((x != 0).reshape(-1).cumsum(0), count_to(size, x), right=True)
    absent = places == x.numel()
    for d in reversed(range(x.dim())):
        out[:, d] = (places % x.size(d)).masked_fill_(absent, filler)
        places = places // x.size(d)
    return out


def masked_scatter_(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    check(
        mask.dtype == torch.bool,
        f"masked_scatter_ only supports boolean masks, but got mask with dtype {mask.dtype}",
    )
    check(
        x.dtype == source.dtype,
        f"masked_scatter: expected self and source to have same dtypes but got {x.dtype} and "
        f"{source.dtype}",
    )
    need_room(x.numel())
    counts = mask.expand_as(x).reshape(-1).cumsum(0)
    check_later(
        counts[-1:] <= source.numel(), "Number of elements of source < number of ones in mask"
    )
    if not source.numel():
        return x
    taken = source.take(counts.sub_(1).clamp_(0, source.numel() - 1))
    return torch.where(mask, taken.view(x.shape), x, out=x)
