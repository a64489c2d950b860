"""Counting into bins."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._arguments import constants
from ._engines import Pointwise, check, dtype_name, launcher, need_room, widened

Bounds = Sequence[float] | None

_EVEN_BIN = Pointwise(
    "x",
    "x >= low && x <= high ? fmin(floor(divided((x - low) * bins, high - low)), bins - 1)"
    " : (vec)-1",
    scalars="low high bins",
)


def tally(bins: Tensor, count: int, weights: Tensor | None = None) -> Tensor:
    """A bin of -1 is left out."""
    if weights is not None or bins.numel() >= 2**31:
        terms = bins.new_ones(()).expand_as(bins) if weights is None else widened(weights)
        return terms.new_zeros(count + 1).index_add_(0, bins + 1, terms)[1:].clone()
    totals = bins.new_zeros(count, dtype=torch.int32)
    groups = -(-bins.numel() // constants.TALLIED_PER_GROUP)
    run = launcher("histogram.cl", "tally", bins.dtype, groups, group=256)
    run(totals=totals, bins=bins.contiguous(), count=bins.numel(), bin_count=count)
    return totals.long()


def bincount(x: Tensor, weights: Tensor | None, at_least: int) -> Tensor:
    check(at_least >= 0, "minlength should be >= 0")
    wanted = "bincount only supports 1-d non-negative integral inputs."
    if x.is_floating_point() or x.is_complex():
        raise NotImplementedError(f"bincount is not implemented for {dtype_name(x)}. {wanted}")
    check(x.dim() == 1, wanted)
    if not x.numel():
        return x.new_zeros(at_least, dtype=torch.long)
    if weights is not None:
        check(weights.shape == x.shape, "weights should be 1-d and have the same length as input")
        weights = weights if weights.dtype == torch.float32 else weights.double()
    lowest, highest = torch.stack(x.aminmax()).tolist()
    check(lowest >= 0, wanted)
    need_room(x.numel())
    return tally(x.long(), max(highest + 1, at_least), weights)


def _check_range(name: str, low: float, high: float) -> None:
    check(math.isfinite(low + high), f"torch.{name}: range of [{low}, {high}] is not finite")
    check(low <= high, f"torch.{name}: max must be larger than min")


def histc(x: Tensor, bins: int, low: float, high: float) -> Tensor:
    check(bins > 0, f"torch.histc: bins must be > 0, but got {bins}")
    if low == high and x.numel():
        low, high = torch.stack(x.aminmax()).tolist()
    if low == high:
        low, high = low - 1, high + 1
    _check_range("histc", low, high)
    need_room(x.numel())
    flat = x.reshape(-1)
    if x.is_floating_point():
        low, high = torch.tensor([low, high], dtype=x.dtype, device="cpu").tolist()
        chosen = _EVEN_BIN(widened(flat), scalars=(low, high, bins)).long()
    else:
        flat, low, high = flat.long(), int(low), int(high)
        chosen = ((flat - low) * bins // max(high - low, 1)).clamp_(max=bins - 1)
        chosen.masked_fill_((flat < low) | (flat > high), -1)
    return tally(chosen, bins).to(x.dtype)


def _points(x: Tensor, dimensions: int) -> Tensor:
    check(x.dim() >= 2, "torch.histogramdd: input tensor should have at least 2 dimensions")
    check(
        x.size(-1) == dimensions,
        "histogramdd: The size of bins must be equal to the innermost dimension of the input.",
    )
    return x.flatten(0, -2)


def _histogramdd_bin_edges(
    x: Tensor, bins: Sequence[int], bounds: Bounds, *_: object
) -> list[Tensor]:
    points = _points(x, len(bins))
    check(min(bins, default=1) > 0, f"torch.histogram(): bins must be > 0, but got {list(bins)}")
    if bounds is None and len(points):
        bounds = torch.stack(points.aminmax(dim=0), 1).flatten().tolist()
    bounds = [0, 1] * len(bins) if bounds is None else bounds
    check(
        len(bounds) == 2 * len(bins),
        f"torch.histogramdd: range should have {2 * len(bins)} elements",
    )
    edges = []
    for count, low, high in zip(bins, bounds[::2], bounds[1::2], strict=True):
        _check_range("histogramdd", low, high)
        margin = 0.5 * (low == high)
        edges.append(
            torch.linspace(low - margin, high + margin, count + 1, dtype=x.dtype, device=x.device)
        )
    return edges


def _histogramdd_from_bin_tensors(
    x: Tensor, edges: Sequence[Tensor], weight: Tensor | None, density: bool
) -> Tensor:
    points = _points(x, len(edges))
    for other in (*edges, *([] if weight is None else [weight])):
        check(
            other.dtype == x.dtype, f"torch.histogramdd: expected {x.dtype}, but got {other.dtype}"
        )
    check(
        all(e.dim() == 1 and len(e) for e in edges),
        "torch.histogramdd: bins must be 1-d, and not empty",
    )
    if weight is not None:
        check(
            weight.shape == x.shape[:-1], "torch.histogramdd: weight needs one value for each point"
        )
        weight = weight.reshape(-1)
    need_room(len(points))
    chosen = points.new_zeros(len(points), dtype=torch.long)
    inside = torch.ones_like(chosen, dtype=torch.bool)
    for column, edge in zip(points.unbind(1), edges, strict=True):
        inside &= (column >= edge[0]) & (column <= edge[-1])
        along = torch.searchsorted(edge[1:-1].contiguous(), column.contiguous(), right=True)
        chosen = along.add_(chosen, alpha=len(edge) - 1)
    shape = [len(edge) - 1 for edge in edges]
    totals = tally(chosen.masked_fill_(~inside, -1), math.prod(shape), weight).view(shape)
    if density:
        totals = totals.to(widened(x[:0]).dtype)
        totals /= totals.sum()
        for d, edge in enumerate(edges):
            totals.movedim(d, -1).div_(edge.diff())
    return totals.to(x.dtype)


def _histogramdd_from_bin_cts(x: Tensor, bins: Sequence[int], bounds: Bounds, *rest: Any) -> Tensor:
    return _histogramdd_from_bin_tensors(x, _histogramdd_bin_edges(x, bins, bounds), *rest)


def histogram_bins_tensor(
    x: Tensor, edges: Tensor, weight: Tensor | None, density: bool
) -> tuple[Tensor, Tensor]:
    weight = None if weight is None else weight.reshape(-1)
    return _histogramdd_from_bin_tensors(x.reshape(-1, 1), [edges], weight, density), edges.clone()


def histogram_bin_ct(x: Tensor, bins: int, bounds: Bounds, *rest: Any) -> tuple[Tensor, Tensor]:
    [edges] = _histogramdd_bin_edges(x.reshape(-1, 1), [bins], bounds)
    return histogram_bins_tensor(x, edges, *rest)
