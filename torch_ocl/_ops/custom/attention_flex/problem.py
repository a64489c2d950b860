"""One call of flex_attention."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .mods import Mod


@dataclass
class Problem:
    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    score_mod: Mod
    mask_mod: Mod
    # A BlockMask's four tensors by query, and for a backward pass its four by key. Without them,
    # `mask_mod` alone decides.
    lists: Sequence[Tensor | None] = ()
    block_size: Sequence[int] = ()


def empty_like_heads(x: Tensor, width: int) -> Tensor:
    """Its tokens and heads lie in the same order as those of `x`."""
    order = [*sorted(range(3), key=x.stride, reverse=True), 3]
    return torch.empty_permuted((*x.shape[:3], width), order, dtype=x.dtype, device=x.device)
