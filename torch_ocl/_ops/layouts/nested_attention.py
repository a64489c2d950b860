"""Attention over strided nested tensors, which pads them for the fused kernels."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .._engines import check
from ..attention import attend, scaled_heads
from . import nested

aten = torch.ops.aten


def _transform_bias_rescale_qkv(packed: Tensor, bias: Tensor, heads: int) -> tuple[Tensor, ...]:
    """As on CUDA, the tokens are padded to a multiple of 8."""
    sizes = packed._nested_tensor_size()
    batch, tokens, width = nested.padded_shape(sizes)
    summed = nested.from_buffer(nested.rows_of(packed, [width]) + bias, sizes)
    return scaled_heads(nested.pad(summed, 0, [batch, -(-tokens // 8) * 8, width]), heads)


def _padding_of(x: Tensor, dim: int) -> Tensor | None:
    """Which tokens of a nested tensor's padded form are padding, as a mask of keys, if any is."""
    lengths = x._nested_tensor_size()[:, dim - 1]
    padding = torch.arange(int(lengths.max()), device="cpu") >= lengths[:, None, None, None]
    return padding.to(x.device, non_blocking=True) if padding.any() else None


def _native_multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None,
    with_weights: bool,
    average: bool,
    _mask_type: int | None,
) -> tuple[Tensor, Tensor | None]:
    """The projections skip the padding."""
    check(mask is None, "NestedTensor with mask is not supported yet")
    check(
        all(x.is_nested and x.dim() == 3 for x in (query, key, value))
        and query.size(0) == key.size(0)
        and key._nested_tensor_size().equal(value._nested_tensor_size()),
        "MultiheadAttention: the query, the key and the value must all be nested 3-D tensors of "
        "one batch size, and the last two of the same lengths",
    )
    inputs = (query,) if query is key is value else (query, key, value)
    layers = zip(inputs, in_weight.chunk(len(inputs)), in_bias.chunk(len(inputs)), strict=True)
    parts = [nested.pad(F.linear(x.contiguous(), weight, bias)) for x, weight, bias in layers]
    parts = parts if parts[1:] else list(parts[0].chunk(3, -1))
    mixed, weights = attend(parts, heads, _padding_of(key, 1), with_weights, average)
    if weights is not None and (padding := _padding_of(query, 1)) is not None:
        weights.masked_fill_(padding[:, 0].mT if average else padding.mT, 0)
    return F.linear(nested.unpad(mixed, query._nested_tensor_size()), out_weight, out_bias), weights


def _padded_problem(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor | None, ...]:
    """The three, and a bias that hides the keys' padding."""
    bias = padding = _padding_of(key, 2)
    if padding is not None:
        bias = torch.zeros_like(padding, dtype=query.dtype).masked_fill_(padding, -torch.inf)
    return nested.pad(query), nested.pad(key), nested.pad(value), bias


def _scaled_dot_product_fused_attention_overrideable(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, *rest: Any
) -> tuple[Any, ...]:
    check(bias is None, "attention: nested tensors take no mask")
    out, *saved = aten._scaled_dot_product_fused_attention_overrideable(
        *_padded_problem(query, key, value), *rest[:-1], scale=rest[-1]
    )
    sizes = query._nested_tensor_size().clone()
    sizes[:, -1] = value.size(-1)
    return nested.unpad(out, sizes), *saved


def _scaled_dot_product_fused_attention_overrideable_backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _bias: None,
    wanted: list[bool],
    out: Tensor,
    *rest: Any,
) -> tuple[Tensor | None, ...]:
    """A query of the padding has no gradient, and so adds nothing to the keys' and the values'."""
    *inputs, bias = _padded_problem(query, key, value)
    bias = grad.values().new_zeros(1, 1, 1, 1) if bias is None else bias  # it is not optional here
    grads = aten._scaled_dot_product_fused_attention_overrideable_backward(
        nested.pad(grad), *inputs, bias, wanted, nested.pad(out), *rest[:-1], scale=rest[-1]
    )
    sizes = [x._nested_tensor_size() for x in (query, key, value)]
    return *map(nested.unpad, grads, sizes), None
