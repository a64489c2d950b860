"""flex_attention, and its two operators for the code of _compiler/flex_lowering.py."""

import base64
import functools
import pickle
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from .... import _ocl
from . import fused, unfused
from .mods import Mod
from .problem import Problem, empty_like_heads


def forward(problem: Problem, with_largest: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and in base 2 each query's logsumexp and, if asked for, its largest score."""
    with _ocl.device(problem.query.device):
        return fused.forward(problem, with_largest) or unfused.forward(problem)


def backward(
    problem: Problem,
    joint: Mod,
    out: Tensor,
    logsumexp: Tensor,
    grad: Tensor | None,
    extra: Tensor | None,
) -> list[Tensor]:
    """The gradients of the query, the key, the value and what `score_mod` has captured.

    `extra` is the gradient of the logsumexp.
    """
    grad = torch.zeros_like(out) if grad is None else grad
    with _ocl.device(out.device):
        results = fused.backward(problem, joint, out, logsumexp, grad, extra) or []
    if not results or joint.gradient_places():
        results += unfused.backward(problem, joint, grad, extra, with_operands=not results)
    return results


@functools.cache
def _unpacked(text: str) -> GraphModule:
    return pickle.loads(base64.b64decode(text))


def _problem(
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
) -> Problem:
    rest = iter(numbers)
    captured = [next(rest) if tensor is None else tensor for tensor in tensors]
    return Problem(
        query,
        key,
        value,
        scale,
        Mod(_unpacked(score_mod), captured[:of_score_mod]),
        Mod(_unpacked(mask_mod), captured[of_score_mod:]),
        lists,
        block_size,
    )


def _flex_attention(with_largest: bool, *problem: Any) -> tuple[Tensor, ...]:
    out, *statistics = forward(_problem(*problem), with_largest)
    return out, *(x.float() for x in statistics)


def forward_shapes(
    _op: object, _largest: bool, query: Tensor, _key: Tensor, value: Tensor, *_: Any
) -> Any:
    statistics = (query.new_empty(query.shape[:3], dtype=torch.float32) for _ in range(2))
    return empty_like_heads(query, value.size(3)), *statistics


def _flex_attention_backward(joint: str, _learned: object, *others: Any) -> list[Tensor]:
    problem = _problem(*others[4:])
    return backward(problem, Mod(_unpacked(joint), problem.score_mod.captured), *others[:4])


def backward_shapes(
    _op: object, _joint: str, learned: Sequence[Tensor], *others: Any
) -> list[Tensor]:
    of_operands = [empty_like_heads(x, x.size(3)) for x in others[4:7]]
    return of_operands + [x.new_empty(x.shape) for x in learned]
