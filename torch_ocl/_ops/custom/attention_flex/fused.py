"""flex_attention as one call of the FlashAttention kernels, with its two functions compiled in."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn import functional as F

from .... import _C
from ...._codegen.code import CannotGenerateError
from ..._engines import check
from ...attention_flash import can_fuse
from . import generate
from .mods import Mod, name_of
from .problem import Problem, empty_like_heads

# OpenCL promises 1,024 bytes for a kernel's arguments, and the kernels' own take the rest.
_MOST_CAPTURED_BYTES = 304
_READS_SIZES = {"size", "sym_size", "numel", "sym_numel", "stride", "sym_stride", "getattr", "len"}
_NO_EFFECT = ("return score;", "return (ints)(1);")


@dataclass
class _Written:
    """What is known of one pair of graphs, for captured values of one kind."""

    score: str = ""
    mask: str = ""
    arguments: list[generate.Argument] = field(default_factory=list)
    derivative: str = ""
    obstacle: str = ""


@functools.lru_cache(256)
def _reads_sizes(graph: GraphModule) -> bool:
    return any(
        name_of(node) in _READS_SIZES for node in graph.graph.nodes if node.op != "placeholder"
    )


def _kind(value: Any, with_sizes: bool) -> object:
    """All that the code depends on."""
    if not isinstance(value, Tensor):
        return type(value)
    sizes = value.shape if with_sizes else tuple(min(size, 2) for size in value.shape)
    return value.dtype, value.is_cpu, sizes


@functools.lru_cache(256)
def _record(*_key: object) -> dict[bool, _Written]:
    """For the forward pass, and for the backward one."""
    return {}


def _write(problem: Problem, joint: Mod | None) -> _Written:
    score, mask, written = problem.score_mod, problem.mask_mod, _Written()
    captured, split = [*score.captured, *mask.captured], len(score.captured)

    def of_score(*given: Any) -> Any:
        return score.function(*given[: 5 + split])

    def of_mask(*given: Any) -> Any:
        return mask.function(*given[:4], *given[4 + split :])

    def of_derivative(*given: Any) -> Any:
        assert joint
        slope = joint.function(*given[: 6 + split])[0]
        return torch.zeros_like(given[0]) if slope is None else slope

    def write(function: Any, kind: str) -> str:
        text = generate.write(function, kind, captured, problem.query.device, written.arguments)
        return "" if text in _NO_EFFECT else text

    try:
        if not all(
            isinstance(x, int) or (isinstance(x, Tensor) and not (x.is_cpu and x.dim()))
            for x in captured
        ):
            raise CannotGenerateError("a captured value that is not on the device")
        written.score = write(of_score, "score")
        written.mask = "" if mask.is_causal() and not problem.lists else write(of_mask, "mask")
        if joint and written.score:
            written.derivative = write(of_derivative, "derivative")
        places = [a.place for a in written.arguments if not a.method]
        if 12 * len(places) + 4 * len(written.arguments) > _MOST_CAPTURED_BYTES:
            raise CannotGenerateError("so many captured tensors")
    except CannotGenerateError as error:
        written.obstacle = str(error)
        warnings.warn(
            f"flex_attention cannot generate OpenCL for {error}, so this call is not fused.",
            stacklevel=2,
        )
    return written


def _value_of(argument: generate.Argument, captured: Sequence[Any]) -> Any:
    if argument.method == "constant":
        return argument.dim
    value = captured[argument.place]
    if argument.method:
        return getattr(value, argument.method)(argument.dim)
    return value.item() if isinstance(value, Tensor) and value.is_cpu else value


def _fits_32_bits(x: Tensor) -> bool:
    return (
        x.numel() > 0 and sum(n * step for n, step in zip(x.shape, x.stride(), strict=True)) < 2**31
    )


def _mods(problem: Problem, joint: Mod | None) -> _C.Mods | None:
    mods = problem.score_mod, problem.mask_mod
    if not all(isinstance(mod.function, GraphModule) for mod in mods):
        return None
    captured = [value for mod in mods for value in mod.captured]
    kinds = (_kind(value, _reads_sizes(mod.function)) for mod in mods for value in mod.captured)
    record = _record(*(mod.function for mod in mods), bool(problem.lists), *kinds)
    if bool(joint) not in record:
        record[bool(joint)] = _write(problem, joint)
    written = record[bool(joint)]
    if written.obstacle:
        return None
    values = [_value_of(argument, captured) for argument in written.arguments]
    tensors = [x for x in values if isinstance(x, Tensor)]
    check(
        all(x.device == problem.query.device for x in tensors),
        "flex_attention: a captured tensor is on another device than the query",
    )
    if not all(map(_fits_32_bits, tensors)):
        return None
    return _C.Mods(written.score, written.derivative, written.mask, values)


def _fitted(x: Tensor | None, rank: int, shape: Sequence[int]) -> Tensor | None:
    """A BlockMask's counts or indices, for each batch, head and row of blocks."""
    if x is None:
        return None
    x = x[(None,) * (rank - x.dim())]
    x = x if x.dtype in (torch.int32, torch.int64) else x.int()
    if x.size(2) < shape[2]:
        x = F.pad(x, (0, 0) * (rank - 3) + (0, shape[2] - x.size(2)))
    for dim in (0, 1):
        if 1 < x.size(dim) < shape[dim]:
            x = x.index_select(dim, torch.arange(shape[dim], device=x.device) % x.size(dim))
    return x[: shape[0], : shape[1]].expand(*shape[:2], *x.shape[2:])


def _lists(lists: Sequence[Tensor | None], size: int, query: Tensor, tokens: int) -> _C.BlockLists:
    check(
        size > 0 and all(x is None or x.device == query.device for x in lists),
        "flex_attention: the BlockMask must be on the query's device, and its blocks not empty",
    )
    size = min(size, tokens)
    shape = *query.shape[:2], -(-tokens // size)
    return _C.BlockLists(
        size, *(_fitted(x, 3 + i % 2, shape) for i, x in enumerate(lists or [None] * 4))
    )


def _engine(problem: Problem, joint: Mod | None) -> _C.Attention | None:
    """None if the kernels cannot serve the call."""
    query, key, value = problem.query, problem.key, problem.value
    if not (query.numel() and key.numel() and can_fuse(query, value)):
        return None
    if (mods := _mods(problem, joint)) is None:
        return None
    check(
        key.shape[:3] == value.shape[:3]
        and len(key) in (1, len(query))
        and query.size(1) % key.size(1) == 0
        and query.size(3) == key.size(3),
        "flex_attention: the shapes of the query, the key and the value do not agree",
    )
    a = _C.Attention()
    a.query, a.key, a.value = (
        (x if x.stride(3) == 1 else x.contiguous()).to(query.dtype).expand(len(query), -1, -1, -1)
        for x in (query, key, value)
    )
    a.scale, a.mods, a.in_base_two = problem.scale, mods, True
    a.causal = not problem.lists and problem.mask_mod.is_causal()
    if problem.lists:
        a.by_query = _lists(problem.lists[:4], problem.block_size[0], query, query.size(2))
        a.by_key = _lists(problem.lists[4:], problem.block_size[1], query, key.size(2))
    return a


def forward(problem: Problem, with_largest: bool) -> tuple[Tensor, Tensor, Tensor] | None:
    if not (a := _engine(problem, None)):
        return None
    shape = problem.query.shape[:3]
    a.out = out = empty_like_heads(problem.query, problem.value.size(3))
    a.logsumexp = sums = out.new_empty((2,) * with_largest + shape, dtype=torch.float32)
    a.forward()
    # Compiled code takes each result for the owner of its memory.
    return (
        (out, sums[0].clone(), sums[1].clone())
        if with_largest
        else (out, sums, torch.empty_like(sums))
    )


def backward(
    problem: Problem, joint: Mod, out: Tensor, logsumexp: Tensor, grad: Tensor, extra: Tensor | None
) -> list[Tensor] | None:
    """The gradients of the query, the key and the value."""
    if not (a := _engine(problem, joint)):
        return None
    a.out, a.logsumexp = out, logsumexp.contiguous()
    if extra is not None:
        a.logsumexp_grads = extra.float().contiguous()
    operands = problem.query, problem.key, problem.value
    grads = zip(a.backward(grad), operands, strict=True)
    return [part.sum_to_size(x.shape).to(x.dtype) for part, x in grads]
