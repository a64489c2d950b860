"""flex_attention's two operators for compiled code, which _compiler/flex_lowering.py calls."""

import base64
import functools
import pickle
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from .attention import Attention, empty_like_heads
from .mods import Mod
from .tiles import Blocks


@functools.cache
def _unpacked(text: str) -> GraphModule:
    return pickle.loads(base64.b64decode(text))


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float,
    score_mod: str,
    mask_mod: str,
    tensors: Sequence[Tensor | None],
    numbers: Sequence[int],
    of_score_mod: int,
    lists: Sequence[Tensor | None],
    block_size: Sequence[int],
) -> Attention:
    rest = iter(numbers)
    captured = [next(rest) if tensor is None else tensor for tensor in tensors]
    return Attention(
        query,
        key,
        value,
        scale,
        Mod(_unpacked(score_mod), captured[:of_score_mod]),
        Mod(_unpacked(mask_mod), captured[of_score_mod:]),
        Blocks(lists, block_size, (*query.shape[:3], key.size(2))),
    )


def _flex_attention(with_largest: bool, *problem: Any) -> tuple[Tensor, ...]:
    out, *statistics = _attention(*problem).forward(with_largest)
    return out, *(x.float() for x in statistics)


def forward_shapes(
    _op: object, _largest: bool, query: Tensor, _key: Tensor, value: Tensor, *_: Any
) -> Any:
    statistics = (query.new_empty(query.shape[:3], dtype=torch.float32) for _ in range(2))
    return empty_like_heads(query, value.size(3)), *statistics


def _flex_attention_backward(joint: str, _learned: object, *others: Any) -> list[Tensor]:
    attention = _attention(*others[4:])
    return attention.backward(Mod(_unpacked(joint), attention.score_mod.captured), *others[:4])


def backward_shapes(
    _op: object, _joint: str, learned: Sequence[Tensor], *others: Any
) -> list[Tensor]:
    of_operands = [empty_like_heads(x, x.size(3)) for x in others[4:7]]
    return of_operands + [x.new_empty(x.shape) for x in learned]
