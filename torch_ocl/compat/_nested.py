"""Jagged tensors, whose operators PyTorch writes in Python."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from ._patch import patch


def _padded(x: Tensor) -> Tensor:
    """Of [batch, heads, tokens, width]. It waits for the device if the longest is not known."""
    from torch._subclasses.fake_tensor import is_fake

    tokens = x._maybe_max_seqlen if is_fake(x) else x._get_max_seqlen()  # type: ignore[attr-defined]
    tokens = x.values().size(1) if tokens is None else tokens
    size = x.size(0), tokens, x.size(1), x.size(3)
    return x.transpose(1, 2).to_padded_tensor(0.0, size).transpose(1, 2)


@patch("torch.nested._internal.ops:jagged_scaled_dot_product_attention")
def _fuse_jagged_attention(original: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Attention over jagged tensors has fused kernels only for CUDA. Elsewhere it stores every
    weight, waits for each sequence's length and refuses `is_causal`. This pads the sequences for
    the device's fused kernels.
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
