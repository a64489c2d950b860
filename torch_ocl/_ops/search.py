"""Binary search in sorted rows."""

import warnings

import torch
from torch import Tensor

from ._engines import check, launch
from ._register import kernel


@kernel(
    "searchsorted.Tensor",
    "searchsorted.Tensor_out",
    "searchsorted.Scalar",
    "searchsorted.Scalar_out",
    sees_out=True,
)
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
    check(
        side in (None, "left", "right"), f"{name}side can only be 'left' or 'right' but got {side}"
    )
    check(
        not right or side != "left",
        f"{name}side and right can't be set to opposites, got side of left while right was True",
    )
    dtype = torch.result_type(rows, wanted)
    if not isinstance(wanted, Tensor):
        wanted = torch.full((), wanted, dtype=dtype, device=rows.device)
    check(
        rows.dim(), f"{name}boundaries tensor should have positive dimension, but got 0 dimension"
    )
    check(
        rows.dim() == 1 or wanted.dim(),
        f"{name}input value can be a scalar only when boundaries tensor dimension is 1",
    )
    check(
        rows.dim() == 1 or rows.shape[:-1] == wanted.shape[:-1],
        f"{name}boundaries tensor should be 1 dimension or the first N-1 dimensions of boundaries "
        "tensor and input value tensor must match, but we got boundaries tensor "
        f"{list(rows.shape)} and input value tensor {list(wanted.shape)}",
    )
    if sorter is not None:
        check(
            sorter.shape == rows.shape,
            f"{name}boundary and sorter must have the same size, but got boundary tensor "
            f"{list(rows.shape)} and sorter tensor {list(sorter.shape)}",
        )
        check(sorter.dtype == torch.long, f"{name}sorter must be a tensor of long dtype")
        rows = rows.gather(-1, sorter)
    check(not dtype.is_complex, f"{name}complex numbers have no order")
    out = wanted.new_empty(wanted.shape, dtype=torch.int32 if as_int32 else torch.long)
    if given is not None:
        check(
            given.dtype == out.dtype,
            f"{name}output tensor's dtype is wrong: out_int32={as_int32} needs {out.dtype}, but "
            f"got {given.dtype}",
        )
    if not (rows.is_contiguous() and wanted.is_contiguous()):
        warnings.warn(f"{name}a tensor is non-contiguous, which costs a copy", stacklevel=3)
    count, per_row = out.numel(), wanted.size(-1) if rows.dim() > 1 else 0
    tensors = out, rows.to(dtype).contiguous(), wanted.to(dtype).contiguous()
    sizes = count, per_row, rows.size(-1), right or side == "right"
    launch("search.cl", "search", dtype, count, *tensors, *sizes, INDEX=out.dtype)
    return out


@kernel("bucketize.Tensor", "bucketize.Tensor_out", "bucketize.Scalar", sees_out=True)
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
