"""What nn.MultiheadAttention and nn.TransformerEncoder call for inference."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .. import _ocl
from ._engines import check, widened

_PADDING_MASK = 1  # a mask_type: [batch, keys]


def _broadcastable(mask: Tensor, mask_type: int | None, rank: int) -> Tensor:
    is_padding = mask_type == _PADDING_MASK and (mask.dim(), rank) == (2, 4)
    return mask[:, None, None] if is_padding else mask


def _masked_softmax(x: Tensor, mask: Tensor, dim: int | None, mask_type: int | None) -> Tensor:
    check(mask.dtype == torch.bool, "Mask should be a boolean tensor")
    hidden = _broadcastable(mask, mask_type, x.dim())
    return x.masked_fill(hidden, -torch.inf).softmax(-1 if dim is None else dim)


def _masked_softmax_backward(grad: Tensor, out: Tensor, mask: Tensor, dim: int | None) -> Tensor:
    shown = out.masked_fill(mask, 0)
    return torch._softmax_backward_data(grad, shown, -1 if dim is None else dim, out.dtype)


def _split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def _transform_bias_rescale_qkv(packed: Tensor, bias: Tensor, heads: int) -> tuple[Tensor, ...]:
    return scaled_heads(packed + bias, heads)


def scaled_heads(packed: Tensor, heads: int) -> tuple[Tensor, ...]:
    query, key, value = (_split_heads(x, heads).contiguous() for x in packed.chunk(3, -1))
    return query * query.size(-1) ** -0.5, key, value


def attend(
    parts: list[Tensor], heads: int, hidden: Tensor | None, with_weights: bool, average: bool
) -> tuple[Tensor, Tensor | None]:
    query, key, value = (_split_heads(part, heads) for part in parts)
    weights = None
    if with_weights:
        scores = widened(query) @ widened(key).mT * query.size(-1) ** -0.5
        scores = scores if hidden is None else scores.masked_fill_(hidden, -torch.inf)
        weights = scores.softmax(-1).to(value.dtype)
        mixed = weights @ value
        weights = weights.mean(1) if average else weights
    else:
        mixed = F.scaled_dot_product_attention(
            query, key, value, None if hidden is None else ~hidden
        )
    return mixed.transpose(1, 2).flatten(2), weights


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
    mask_type: int | None,
) -> tuple[Tensor, Tensor | None]:
    parts = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    hidden = None if mask is None else _broadcastable(mask.bool(), mask_type, 4)
    mixed, weights = attend([F.linear(*p) for p in parts], heads, hidden, with_weights, average)
    return F.linear(mixed, out_weight, out_bias), weights


def _nested_tensor_from_mask_left_aligned(x: Tensor, mask: Tensor) -> bool:
    """TransformerEncoder asks this before it packs a padded batch into a nested tensor.

    A no keeps it on its dense path. A capture cannot wait for the answer, and an empty nested
    tensor forgets its dimensions.
    """
    check(mask.dtype == torch.bool, f"Expected mask to be of ScalarType Bool, but got {mask.dtype}")
    check(mask.dim() == 2, "Padding mask should be 2D")
    check(x.dim() == 3, "Input should be a 3D tensor, N * L * D")
    check(x.shape[:2] == mask.shape, "Mask size should match input size")
    if _ocl.is_current_stream_capturing() or not mask.numel():
        return False
    return not (mask[:, 1:] > mask[:, :-1]).any()
