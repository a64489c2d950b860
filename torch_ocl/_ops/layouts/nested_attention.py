"""Attention over strided nested tensors, whose sequences the fused kernels take packed."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .._engines import check
from ..attention import attend, scaled_heads
from ..attention_flash import Call, can_fuse
from . import nested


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
    """Only weights that are returned need padding."""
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
    parts = [F.linear(x.contiguous(), weight, bias) for x, weight, bias in layers]
    if not with_weights and query.numel():
        rows = [nested.rows_of(x, [x.size(2)]) for x in parts]
        rows = [x.unflatten(1, (heads, -1)) for x in (rows if rows[1:] else rows[0].chunk(3, 1))]
        if can_fuse(rows[0], rows[2]):
            lengths = [x._nested_tensor_size()[:, 0] for x in (query, key)]
            out = torch.ops.ocl._flash_attention(*_call(rows, lengths, None, 0.0, False))[0]
            mixed = nested.from_buffer(out, query._nested_tensor_size())
            return F.linear(mixed, out_weight, out_bias), None
    parts = [nested.pad(x) for x in parts]
    parts = parts if parts[1:] else list(parts[0].chunk(3, -1))
    mixed, weights = attend(parts, heads, _padding_of(key, 1), with_weights, average)
    if weights is not None and (padding := _padding_of(query, 1)) is not None:
        weights.masked_fill_(padding[:, 0].mT if average else padding.mT, 0)
    return F.linear(nested.unpad(mixed, query._nested_tensor_size()), out_weight, out_bias), weights


def _packed(x: Tensor) -> Tensor:
    """From [batch, heads, tokens, width] to [all tokens, heads, width]."""
    return nested.rows_of(x.transpose(1, 2), [x.size(1), x.size(3)])


def _unpacked(rows: Tensor, like: Tensor) -> Tensor:
    sizes = like._nested_tensor_size()[:, [1, 0, 2]]
    sizes[:, 2] = rows.size(2)
    return nested.from_buffer(rows, sizes).transpose(1, 2)


def _call(operands: Sequence[Tensor], lengths: Sequence[Tensor], *options: Any) -> Call:
    """`options` are the scale, the dropout and whether it is causal."""
    scale, dropout, is_causal = options
    offsets = F.pad(torch.stack(list(lengths)).cumsum(1), (1, 0))
    offsets = offsets.to(operands[0].device, non_blocking=True)
    return Call(
        *(operands[0], operands[1], operands[2]),
        scale=scale,
        dropout=dropout,
        ahead=0 if is_causal else -1,
        from_the_end=False,
        query_offsets=offsets[0],
        key_offsets=offsets[1],
        most_queries=int(lengths[0].max()),
        most_keys=int(lengths[1].max()),
    )


def _call_for(operands: Sequence[Tensor], *options: Any) -> Call:
    lengths = [x._nested_tensor_size()[:, 1] for x in operands[:2]]
    return _call([*map(_packed, operands)], lengths, *options)


def _scaled_dot_product_fused_attention_overrideable(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    dropout: float,
    is_causal: bool,
    _with_weights: bool,
    scale: float | None,
) -> tuple[Any, ...]:
    check(bias is None, "attention: nested tensors take no mask")
    call = _call_for((query, key, value), scale, dropout, is_causal)
    out, logsumexp, state = torch.ops.ocl._flash_attention(*call)
    lengths = None, None, call.most_queries, call.most_keys
    return _unpacked(out, query), logsumexp, *lengths, state[0], state[1], None


def _scaled_dot_product_fused_attention_overrideable_backward(
    grad: Tensor, query: Tensor, key: Tensor, value: Tensor, *rest: Any
) -> tuple[Tensor | None, ...]:
    _bias, _wanted, out, logsumexp, *_lengths, dropout, is_causal, seed, offset, scale = rest
    call = _call_for((query, key, value), scale, dropout, is_causal)
    state = torch.stack([seed, offset]) if dropout else seed
    saved = _packed(grad), _packed(out), logsumexp, state
    grads = torch.ops.ocl._flash_attention_gradients(*saved, *call)
    return *map(_unpacked, grads, (query, key, value)), None
