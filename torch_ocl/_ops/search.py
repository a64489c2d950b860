"""Binary search in sorted rows, and what is built on it."""

import warnings

import torch
from torch import Tensor

from .. import _C
from ._engines import check, check_later, count_to, launcher


def searchsorted(
    rows: Tensor,
    wanted: Tensor | float,
    as_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Tensor | None = None,
    given: Tensor | None = None,
) -> Tensor:
    name = "torch.searchsorted(): "
    dtype = torch.result_type(rows, wanted)
    if not isinstance(wanted, Tensor):
        wanted = torch.full((), wanted, dtype=dtype, device=rows.device)
    out = wanted.new_empty(wanted.shape, dtype=torch.int32 if as_int32 else torch.long)
    _C.check_searchsorted(rows, wanted, out if given is None else given, as_int32, right, side)
    if sorter is not None:
        check(
            sorter.shape == rows.shape,
            f"{name}boundary and sorter must have the same size, but got boundary tensor "
            f"{list(rows.shape)} and sorter tensor {list(sorter.shape)}",
        )
        check(sorter.dtype == torch.long, f"{name}sorter must be a tensor of long dtype")
        rows = rows.gather(-1, sorter)
    check(not dtype.is_complex, f"{name}complex numbers have no order")
    if not (rows.is_contiguous() and wanted.is_contiguous()):
        warnings.warn(f"{name}a tensor is non-contiguous, which costs a copy", stacklevel=4)
    count, per_row = out.numel(), wanted.size(-1) if rows.dim() > 1 else 0
    rows, wanted = rows.to(dtype).contiguous(), wanted.to(dtype).contiguous()
    length, right = rows.size(-1), right or side == "right"
    run = launcher("search.cl", "search", dtype, count, INDEX=out.dtype)
    run(out=out, rows=rows, wanted=wanted, count=count, per_row=per_row, length=length, right=right)
    return out


def bucketize(
    wanted: Tensor | float,
    boundaries: Tensor,
    as_int32: bool,
    right: bool,
    given: Tensor | None = None,
) -> Tensor:
    check(
        boundaries.dim() == 1,
        f"boundaries tensor must be 1 dimension, but got dim({boundaries.dim()})",
    )
    return searchsorted(boundaries, wanted, as_int32, right, given=given)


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
    is_int32 = repeats.dtype == torch.int32
    return torch.searchsorted(ends, count_to(total, ends), right=True, out_int32=is_int32)
