"""Jagged tensors, whose operators PyTorch writes in Python."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .._ops import attention_flash
from ._patch import patch


def _padded(x: Tensor) -> Tensor:
    """Of [batch, heads, tokens, width]. It waits for the device if the longest is not known."""
    from torch._subclasses.fake_tensor import is_fake

    tokens = x._maybe_max_seqlen if is_fake(x) else x._get_max_seqlen()  # type: ignore[attr-defined]
    tokens = x.values().size(1) if tokens is None else tokens
    size = x.size(0), tokens, x.size(1), x.size(3)
    return x.transpose(1, 2).to_padded_tensor(0.0, size).transpose(1, 2)


def _can_fuse(query: Any, key: Any, value: Any, is_grouped: bool) -> bool:
    backends = torch.backends.cuda
    return (
        (
            backends.flash_sdp_enabled()
            or backends.mem_efficient_sdp_enabled()
            or torch._C._get_overrideable_sdp_enabled()
        )
        and attention_flash.can_fuse(query, value)
        and (is_grouped or query.size(1) == key.size(1))
        and key.size(1) == value.size(1)
        and (torch.is_autocast_enabled("ocl") or query.dtype == key.dtype == value.dtype)
    )


def _packed(
    query: Any, key: Any, value: Any, dropout: float, is_causal: bool, scale: float | None
) -> Tensor:
    from torch.nested._internal.nested_tensor import nested_view_from_values_offsets

    dtype = torch.get_autocast_dtype("ocl") if torch.is_autocast_enabled("ocl") else query.dtype
    q, k, v = (x.values().transpose(0, 1).to(dtype) for x in (query, key, value))
    call = attention_flash.Call(
        *(q, k, v),
        scale=scale,
        dropout=dropout,
        ahead=0 if is_causal else -1,
        from_the_end=False,
        query_offsets=query.offsets(),
        key_offsets=key.offsets(),
        most_queries=query._maybe_max_seqlen or 0,
        most_keys=key._maybe_max_seqlen or 0,
    )
    lengths = dict(min_seqlen=query._maybe_min_seqlen, max_seqlen=query._maybe_max_seqlen)
    out = torch.ops.ocl._flash_attention(*call)[0]
    return nested_view_from_values_offsets(out, query.offsets(), **lengths).transpose(1, 2)


@patch("torch.nested._internal.ops:jagged_scaled_dot_product_attention")
def _fuse_jagged_attention(original: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Attention over jagged tensors has fused kernels only for CUDA. Elsewhere it stores every
    weight, waits for each sequence's length and refuses `is_causal`. This gives the offsets to
    the device's fused kernels, and pads what those cannot serve, such as float64.
    """

    def attend(
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        from torch.nested._internal.nested_tensor import NestedTensor, nested_from_padded

        inputs = [
            x
            for x in (query, key, value)
            if isinstance(x, NestedTensor) and x.device.type == "ocl" and x.dim() == 4
            if x._ragged_idx == 2 and x.lengths() is None
        ]
        if len(inputs) < 3 or attn_mask is not None or key.size(2) != value.size(2):
            return original(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)
        query, key, value = inputs
        if _can_fuse(query, key, value, enable_gqa):
            return _packed(query, key, value, dropout_p, is_causal, scale)
        q, k, v = map(_padded, inputs)
        # Under a causal mask, no query sees the padding of its own sequence.
        if not (is_causal and query.size(2) == key.size(2)):
            places = torch.arange(k.size(2), device=k.device)
            attn_mask = places < inputs[1].offsets().diff()[:, None, None, None]
            if is_causal:
                is_causal, rows = False, torch.arange(q.size(2), device=q.device)
                attn_mask = attn_mask & (places <= rows[:, None])
        out = F.scaled_dot_product_attention(
            q, k, v, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
        return nested_from_padded(
            out.transpose(1, 2),
            inputs[0].offsets(),
            min_seqlen=inputs[0]._maybe_min_seqlen,
            max_seqlen=inputs[0]._maybe_max_seqlen,
            sum_S=query.values().size(1),
        ).transpose(1, 2)

    return attend
