"""Selections whose places come from a running sum."""

import torch
from torch import Tensor

from ._engines import check, check_later, count_to, need_room
from ._register import composed


@composed("repeat_interleave.Tensor")
def repeat_interleave(repeats: Tensor, total: int | None) -> Tensor:
    check(repeats.dim() == 1, "repeat_interleave only accept 1D vector as repeat")
    check(repeats.dtype in (torch.int32, torch.long), "repeats has to be Long or Int tensor")
    if not len(repeats):
        return torch.empty_like(repeats)
    ends = repeats.cumsum(0)
    check_later(repeats >= 0, "repeats can not be negative")
    if total is None:
        total = int(ends[-1])
    else:
        check_later(ends[-1] == total, "Invalid input! output_size is not the sum of the repeats")
    narrow = repeats.dtype == torch.int32
    return torch.searchsorted(ends, count_to(total, ends), right=True, out_int32=narrow)


@composed("nonzero_static", "nonzero_static.out", sees_out=True)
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


@composed("masked_scatter_")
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
