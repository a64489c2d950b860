"""Reductions over consecutive segments of one dimension."""

import torch
from torch import Tensor

from ._engines import check, check_later, count_to, floating, widened, wrap_dim

# Each reduction's name for scatter_reduce, and its value over nothing.
_KINDS = {
    "sum": ("sum", 0.0),
    "mean": ("sum", 0.0),
    "prod": ("prod", 1.0),
    "max": ("amax", -torch.inf),
    "min": ("amin", torch.inf),
}


class _Segments:
    """Elements outside all segments are given to spare ones, first and last."""

    def __init__(
        self, data: Tensor, lengths: Tensor | None, offsets: Tensor | None, axis: int
    ) -> None:
        floating(data)
        if offsets is None:
            if lengths is None:
                raise RuntimeError("segment_reduce(): Either lengths or offsets must be defined.")
            offsets = torch.constant_pad_nd(lengths.cumsum(-1), (1, 0))
        self.axis = wrap_dim(axis, data)
        check(
            self.axis == offsets.dim() - 1,
            "segment_reduce(): Expected axis to be the last dimension of lengths or offsets but "
            f"got {axis}.",
        )
        places = count_to(data.size(axis), data).expand(data.shape[: self.axis + 1])
        trailing = (..., *[None] * (data.dim() - offsets.dim()))
        owners = torch.searchsorted(offsets.contiguous(), places.contiguous(), right=True)
        self.owners = owners[trailing].expand_as(data)
        self.lengths = offsets.diff()[trailing]
        self.count = offsets.size(-1) - 1

    def reduce(self, terms: Tensor, how: str, start: float) -> Tensor:
        shape = list(terms.shape)
        shape[self.axis] = self.count + 2
        totals = terms.new_full(shape, start).scatter_reduce_(self.axis, self.owners, terms, how)
        return totals.narrow(self.axis, 1, self.count)

    def spread(self, per_segment: Tensor) -> Tensor:
        margins = (0, 0) * (per_segment.dim() - 1 - self.axis) + (1, 1)
        return torch.constant_pad_nd(per_segment, margins).gather(self.axis, self.owners)


def _kind(name: str) -> str:
    name = {"amax": "max", "amin": "min"}.get(name, name)
    check(
        name in _KINDS, f"reduce argument must be either sum, prod, mean, amax or amin, got {name}"
    )
    return name


def segment_reduce(
    data: Tensor,
    name: str,
    lengths: Tensor | None,
    indices: Tensor | None,
    offsets: Tensor | None,
    axis: int,
    unsafe: bool,
    initial: float | None,
) -> Tensor:
    check(indices is None, "segment_reduce(): indices based reduction is not supported yet.")
    segments, (how, start) = _Segments(data, lengths, offsets, axis), _KINDS[_kind(name)]
    if lengths is not None and not unsafe:
        check_later(lengths >= 0, "lengths contains negative value!")
        check_later(
            lengths.sum(-1) == data.size(axis),
            "segment_reduce(): Expected all rows of lengths along axis to sum to "
            "data.size(lengths.dim()-1) when !unsafe.",
        )
    totals = segments.reduce(widened(data), how, start if initial is None else initial)
    if name == "mean":
        totals = totals / segments.lengths.clamp(min=int(initial is not None))
    return totals.to(data.dtype).contiguous()


def _segment_reduce_backward(
    grad: Tensor,
    out: Tensor,
    data: Tensor,
    name: str,
    lengths: Tensor | None,
    offsets: Tensor | None,
    axis: int,
    initial: float | None,
) -> Tensor:
    segments, kind = _Segments(data, lengths, offsets, axis), _kind(name)
    grad, x = widened(grad), widened(data)
    if kind in ("sum", "mean"):
        slopes = segments.spread(grad / segments.lengths if kind == "mean" else grad)
    elif kind == "prod":
        # The product of the others, which a division gives only without zeros and NaNs.
        zero, nan = x == 0, x.isnan()
        factors = x.masked_fill(zero | nan, 1)
        product = segments.reduce(factors, "prod", 1 if initial is None else initial)
        slopes = segments.spread(grad * product) / factors
        for is_special, value in (zero, 0), (nan, torch.nan):
            in_segment = segments.spread(segments.reduce(is_special.long(), "sum", 0))
            slopes.masked_fill_(in_segment > is_special, value)
    else:
        wins = (data == segments.spread(out)) | data.isnan()
        slopes = segments.spread(grad / segments.reduce(wins.long(), "sum", 0)).where(wins, 0)
    return slopes.to(data.dtype)
