"""Rotary embeddings."""

from typing import Any

import torch
from torch import Tensor, nn

from ..ops.triton.rotary import apply_rotary


def apply_rotary_emb(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool = False,
    inplace: bool = False,
    seqlen_offsets: int | Tensor = 0,
    cu_seqlens: Tensor | None = None,
    max_seqlen: int | None = None,
) -> Tensor:
    """Of [batch, tokens, heads, width], or with `cu_seqlens` of [tokens, heads, width]."""
    return apply_rotary(x, cos, sin, seqlen_offsets, cu_seqlens, max_seqlen, interleaved, inplace)


apply_rotary_emb_func = apply_rotary_emb


class RotaryEmbedding(nn.Module):
    """Keeps the tables. Libraries' subclasses use the names with underscores."""

    def __init__(
        self,
        dim: int,
        base: float = 10000.0,
        interleaved: bool = False,
        scale_base: float | None = None,
        pos_idx_in_fp32: bool = True,
        device: Any = None,
    ) -> None:
        super().__init__()
        if scale_base is not None:
            raise NotImplementedError("torch-ocl's RotaryEmbedding has no xPos, so no scale_base")
        self.dim, self.base, self.interleaved, self.scale_base = dim, base, interleaved, scale_base
        self._cos_cached = self._sin_cached = torch.empty(0, device="cpu")

    def _update_cos_sin_cache(self, seqlen: int, device: Any = None, dtype: Any = None) -> None:
        have = self._cos_cached
        is_usable = not (have.is_inference() and self.training)
        if is_usable and seqlen <= len(have) and (have.device, have.dtype) == (device, dtype):
            return
        rates = self.base ** -(torch.arange(0, self.dim, 2, device=device).float() / self.dim)
        angles = torch.arange(seqlen, device=device)[:, None] * rates
        self._cos_cached, self._sin_cached = angles.cos().to(dtype), angles.sin().to(dtype)

    def forward(
        self,
        qkv: Tensor,
        kv: Tensor | None = None,
        seqlen_offset: int | Tensor = 0,
        max_seqlen: int | None = None,
        num_heads_q: int | None = None,
    ) -> Any:
        """Turns the queries and keys of [batch, tokens, 3, heads, width], or of `qkv` and `kv`."""
        longest = max_seqlen or qkv.size(1) + int(torch.as_tensor(seqlen_offset).max())
        self._update_cos_sin_cache(longest, qkv.device, qkv.dtype)

        def turn(x: Tensor, heads: int) -> Tensor:
            flat, tables = x.flatten(2, -2), (self._cos_cached, self._sin_cached)
            first = apply_rotary_emb(
                flat[:, :, :heads], *tables, self.interleaved, False, seqlen_offset
            )
            return torch.cat([first, flat[:, :, heads:]], 2).view(x.shape)

        if kv is not None:
            return turn(qkv, qkv.size(2)), turn(kv, kv.size(3))
        return turn(
            qkv, 2 * qkv.size(3) if num_heads_q is None else (qkv.size(2) + num_heads_q) // 2
        )
