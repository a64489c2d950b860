"""Sums, means and maxima of bags of embeddings."""

from typing import Any

import torch
from torch import Tensor

from .._ocl import get_device_properties
from ._arguments import constants
from ._engines import check, check_later, count_to, floating, launcher, widened


def _embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _by_frequency: bool,
    mode: int,
    _sparse: bool,
    weights: Tensor | None,
    ends_with_total: bool,
    padding: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    ranks = {"weight": (table, [2]), "input": (indices, [1, 2]), "offsets": (offsets, [1])}
    for name, (x, allowed) in ranks.items():
        wanted = f"{name} has to be a {' or '.join(f'{rank}D' for rank in allowed)} Tensor"
        check(x.dim() in allowed, f"{wanted}, but got Tensor of dimension {x.dim()}")
    check(indices.dim() == 1, "embedding_bag: with offsets, input has to be a 1D Tensor")
    dtype = torch.promote_types(indices.dtype, offsets.dtype)
    check(
        dtype in (torch.int32, torch.long),
        f"embedding_bag: expected Long or Int indices, but got {dtype}",
    )
    check(len(offsets) >= ends_with_total, "include_last_offset: numBags should be at least 1")
    if weights is not None:
        is_sum = mode == constants.BAG_SUM
        check(is_sum, "embedding_bag: per_sample_weights only supported with mode='sum'")
        check(
            weights.dtype == table.dtype,
            "embedding_bag: per_sample_weights must have the same type as the weight",
        )
        check(
            weights.shape == indices.shape,
            "embedding_bag: per_sample_weights need the input's shape",
        )
        weights = weights.contiguous()
    indices, offsets = indices.to(dtype).contiguous(), offsets.to(dtype).contiguous()
    check_later(
        offsets[:1] == 0,
        "offsets[0] has to be 0, i.e., the first sequence in the mini-batch has to start from "
        "position 0",
    )

    bags, width = len(offsets) - ends_with_total, table.size(1)
    out, sizes = table.new_empty(bags, width), indices.new_zeros(bags)
    chosen = indices.new_empty((bags, width) if mode == constants.BAG_MAX else (0,))
    options: dict[str, Any] = dict(loads=len(indices) * width, INDEX=dtype, MODE=mode)
    run = launcher("embedding_bag.cl", "embedding_bag", floating(table), out.numel(), **options)
    run(
        out=out,
        sizes=sizes,
        chosen=chosen,
        table=table,
        indices=indices,
        offsets=offsets,
        weights=weights,
        rows=len(table),
        width=width,
        row_stride=table.stride(0),
        column_stride=table.stride(1),
        count=len(indices),
        offset_count=len(offsets),
        bags=bags,
        padding=padding,
    )
    places = count_to(len(indices), indices)
    owners = torch.searchsorted(offsets[1:], places, right=True, out_int32=dtype == torch.int32)
    return out, owners, sizes, chosen


_embedding_bag_forward_only = _embedding_bag


def _with_spare_row(rows: Tensor) -> Tensor:
    """Indices past the last offset belong to a bag that is not in the result."""
    return torch.constant_pad_nd(widened(rows), (0, 0, 0, 1))


def _embedding_bag_dense_backward(
    grad: Tensor,
    indices: Tensor,
    owners: Tensor,
    sizes: Tensor,
    chosen: Tensor,
    rows: int,
    by_frequency: bool,
    mode: int,
    weights: Tensor | None,
    padding: int,
) -> Tensor:
    if mode == constants.BAG_MAX:
        terms = grad.masked_fill(sizes[:, None] == 0, 0)
        return grad.new_zeros(rows, grad.size(1)).scatter_add_(0, chosen.long(), terms)
    per_bag = widened(grad) / sizes.clamp(min=1)[:, None] if mode == constants.BAG_MEAN else grad
    terms = _with_spare_row(per_bag).index_select(0, owners)
    if weights is not None:
        terms *= weights[:, None]
    if rows * terms.size(1) * terms.itemsize > get_device_properties().max_buffer_size:
        terms = terms.to(grad.dtype)
    sums = torch.ops.aten.embedding_dense_backward(terms, indices, rows, padding, by_frequency)
    return sums.to(grad.dtype)


def _embedding_bag_per_sample_weights_backward(
    grad: Tensor,
    table: Tensor,
    indices: Tensor,
    _offsets: Tensor,
    owners: Tensor,
    _mode: int,
    padding: int,
) -> Tensor:
    terms = _with_spare_row(grad).index_select(0, owners).mul_(table.index_select(0, indices))
    return terms.sum(1).masked_fill_(indices == padding, 0).to(grad.dtype)
