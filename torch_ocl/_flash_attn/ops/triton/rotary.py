"""Rotary embeddings, in ordinary operators."""

import torch
from torch import Tensor


def apply_rotary(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    seqlen_offsets: int | Tensor = 0,
    cu_seqlens: Tensor | None = None,
    max_seqlen: int | None = None,
    interleaved: bool = False,
    inplace: bool = False,
    conjugate: bool = False,
) -> Tensor:
    """Turns pairs of each head's first elements. `cos` and `sin` are [places, pairs]."""
    places = torch.arange(x.size(-3), device=x.device)
    if cu_seqlens is not None:
        sequences = torch.bucketize(places, cu_seqlens[1:-1], right=True)
        places = places - cu_seqlens[sequences]
        if isinstance(seqlen_offsets, Tensor):
            seqlen_offsets = seqlen_offsets[sequences]
    elif isinstance(seqlen_offsets, Tensor):
        seqlen_offsets = seqlen_offsets[:, None]
    cos, sin = (table[places + seqlen_offsets].unsqueeze(-2).float() for table in (cos, sin))
    sin = -sin if conjugate else sin
    width, dim = 2 * cos.size(-1), -1 if interleaved else -2
    first, second = x[..., :width].unflatten(-1, (-1, 2) if interleaved else (2, -1)).unbind(dim)
    turned = torch.stack([first * cos - second * sin, first * sin + second * cos], dim).flatten(-2)
    out = x if inplace else x.clone()
    out[..., :width] = turned
    return out
