"""Order statistics and modes, through the sorting engine."""

import torch
from torch import Tensor

from ._engines import check, count_to, need_room, wrap_dim


def _checked(name: str, x: Tensor, dim: int) -> tuple[Tensor, int]:
    dim = wrap_dim(dim, x)
    lines = torch.atleast_1d(x)
    check(
        lines.size(dim),
        f"{name}(): Expected reduction dim {dim} to have non-zero size.",
        IndexError,
    )
    return lines, dim


def _pick(
    x: Tensor, dim: int, keepdim: bool, ranks: Tensor, *ordered: Tensor
) -> tuple[Tensor, ...]:
    picked = [part.gather(dim, ranks) for part in ordered]
    return tuple(part if keepdim and x.dim() else part.squeeze(dim) for part in picked)


def kthvalue(
    x: Tensor, k: int, dim: int, keepdim: bool, out: Tensor, _: Tensor
) -> tuple[Tensor, ...]:
    check(not out.is_set_to(x), "unsupported operation: kthvalue() cannot write over its input")
    lines, dim = _checked("kthvalue", x, dim)
    check(
        1 <= k <= lines.size(dim), f"kthvalue(): selected number k out of range for dimension {dim}"
    )
    need_room(x.numel() // lines.size(dim) * k)
    last = [part.narrow(dim, k - 1, 1) for part in lines.topk(k, dim, largest=False)]
    return tuple(part if keepdim and x.dim() else part.squeeze(dim) for part in last)


def _median(x: Tensor, dim: int, keepdim: bool, skip_nan: bool) -> tuple[Tensor, ...]:
    lines, dim = _checked("median", x, dim)
    need_room(x.numel())
    length, numbers = lines.size(dim), (lines == lines).sum(dim, keepdim=True)
    # NaNs sort last, so the first of them has the rank `numbers`.
    if skip_nan:
        ranks = (numbers - 1).clamp_(min=0) // 2
    else:
        ranks = numbers.masked_fill_(numbers == length, (length - 1) // 2)
    return _pick(x, dim, keepdim, ranks, *lines.sort(dim))


def median_dim_values(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, ...]:
    return _median(x, dim, keepdim, skip_nan=False)


def nanmedian_dim_values(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, ...]:
    return _median(x, dim, keepdim, skip_nan=True)


def median(x: Tensor, skip_nan: bool = False) -> Tensor:
    if not x.numel():
        return torch.full((), torch.nan, device=x.device).to(x.dtype)
    return _median(x.reshape(-1), 0, False, skip_nan)[0]


def nanmedian(x: Tensor) -> Tensor:
    return median(x, skip_nan=True)


def mode(x: Tensor, dim: int, keepdim: bool, *outs: Tensor) -> tuple[Tensor, ...]:
    """The smallest of the commonest values, and its last index."""
    for out, role, dtype in zip(outs, ("values", "indices"), (x.dtype, torch.long), strict=False):
        check(
            out.dtype == dtype,
            f"mode(): expected scalar type {dtype} but got {out.dtype} for {role}",
        )
    lines, dim = _checked("mode", x, dim)
    need_room(x.numel())
    values, indices = lines.sort(dim)
    ranks = count_to(lines.size(dim), x).view(-1, *[1] * (lines.dim() - 1 - dim))
    run_starts = (ranks * (values != values.roll(1, dim))).cummax(dim).values
    return _pick(x, dim, keepdim, (ranks - run_starts).argmax(dim, keepdim=True), values, indices)
