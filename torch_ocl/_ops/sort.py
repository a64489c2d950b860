"""Order statistics and modes, by sorting short lines and by selecting from long ones."""

import torch
from torch import Tensor

from .. import _C
from ._engines import check, count_to, launcher, need_room, wrap_dim

_FILE = "sort/select.cl"
_LONG_LINE = 4096  # from here on, selecting beats sorting
_FEW = 64  # unless only so many are kept


def _checked(name: str, x: Tensor, dim: int) -> tuple[Tensor, int]:
    dim = wrap_dim(dim, x)
    lines = torch.atleast_1d(x)
    check(
        lines.size(dim),
        f"{name}(): Expected reduction dim {dim} to have non-zero size.",
        IndexError,
    )
    return lines, dim


def _is_long(lines: Tensor, dim: int) -> bool:
    return _LONG_LINE <= lines.size(dim) < 2**31 and not lines.is_complex()


def _select(lines: Tensor, dim: int, ranks: Tensor) -> tuple[Tensor, Tensor]:
    """The elements that a stable sort would give these ranks, and their indices."""
    rows, left = lines.movedim(dim, -1).contiguous(), ranks.movedim(dim, -1).contiguous()
    length, bits = rows.size(-1), max(32, 8 * rows.itemsize)
    count, chunk = left.numel(), 1 << (15 if _C.on_cpu_schedule() else 12)
    chunks = -(-length // chunk)
    groups = _C.to_int32(count * chunks)
    found, tallies = torch.zeros_like(left), left.new_zeros(count, 256, dtype=torch.int32)
    marks = torch.empty_like(rows, dtype=torch.int32)
    tally = launcher(_FILE, "tally_digits", rows.dtype, groups, group=256)
    choose = launcher(_FILE, "choose_digit", rows.dtype, count)
    layout = dict(found=found, rows=rows, length=length, chunk=chunk, chunks=chunks)
    for shift in range(bits - 8, -1, -8):
        tally(**layout, tallies=tallies, shift=shift)
        choose(found=found, ranks=left, tallies=tallies, count=count)
    launcher(_FILE, "mark_found", rows.dtype, groups, group=256)(**layout, marks=marks)
    places = torch.searchsorted(marks.cumsum_(-1), left.int(), right=True)
    return rows.gather(-1, places).movedim(-1, dim), places.movedim(-1, dim)


def _shaped(x: Tensor, dim: int, keepdim: bool, *parts: Tensor) -> tuple[Tensor, ...]:
    return tuple(part if keepdim and x.dim() else part.squeeze(dim) for part in parts)


def _pick(
    x: Tensor, dim: int, keepdim: bool, ranks: Tensor, *ordered: Tensor
) -> tuple[Tensor, ...]:
    return _shaped(x, dim, keepdim, *(part.gather(dim, ranks) for part in ordered))


def kthvalue(
    x: Tensor, k: int, dim: int, keepdim: bool, out: Tensor, _: Tensor
) -> tuple[Tensor, ...]:
    check(not out.is_set_to(x), "unsupported operation: kthvalue() cannot write over its input")
    lines, dim = _checked("kthvalue", x, dim)
    check(
        1 <= k <= lines.size(dim), f"kthvalue(): selected number k out of range for dimension {dim}"
    )
    if k > _FEW and _is_long(lines, dim):
        need_room(x.numel(), torch.int32)
        ranks = torch.full_like(lines.narrow(dim, 0, 1), k - 1, dtype=torch.long)
        return _shaped(x, dim, keepdim, *_select(lines, dim, ranks))
    need_room(x.numel() // lines.size(dim) * k)
    last = [part.narrow(dim, k - 1, 1) for part in lines.topk(k, dim, largest=False)]
    return _shaped(x, dim, keepdim, *last)


def _median(x: Tensor, dim: int, keepdim: bool, skip_nan: bool) -> tuple[Tensor, ...]:
    lines, dim = _checked("median", x, dim)
    need_room(x.numel())
    length, numbers = lines.size(dim), (lines == lines).sum(dim, keepdim=True)
    # NaNs sort last, so the first of them has the rank `numbers`.
    if skip_nan:
        ranks = (numbers - 1).clamp_(min=0) // 2
    else:
        ranks = numbers.masked_fill_(numbers == length, (length - 1) // 2)
    if _is_long(lines, dim):
        return _shaped(x, dim, keepdim, *_select(lines, dim, ranks))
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
