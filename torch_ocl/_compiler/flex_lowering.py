"""flex_attention in compiled code, where it is one operator each way.

An operator takes no function, and Inductor's cache may load compiled code in another process.
So `score_mod` and `mask_mod` travel as pickled graphs.
"""

import base64
import copy
import functools
import pickle
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._inductor import ir, lowering
from torch.fx import GraphModule

from .flex import Attention, empty_like_heads
from .flex_mods import Mod
from .flex_tiles import Blocks

# What the graphs have captured is in `tensors`, where each gap stands for the next of `numbers`.
_PROBLEM = (
    "Tensor query, Tensor key, Tensor value, float scale, str score_mod, str mask_mod, "
    "Tensor?[] tensors, SymInt[] numbers, int of_score_mod, Tensor?[] lists, SymInt[] block_size"
)
_LIBRARY = torch.library.Library("torch_ocl", "FRAGMENT")
_LIBRARY.define(f"flex_attention(bool with_largest, {_PROBLEM}) -> (Tensor, Tensor, Tensor)")
_LIBRARY.define(
    "flex_attention_backward(str joint, Tensor[] learned, Tensor out, Tensor logsumexp, "
    f"Tensor? grad, Tensor? extra, {_PROBLEM}) -> Tensor[]"
)


def _packed(subgraph: ir.Subgraph) -> str:
    module = GraphModule(subgraph.graph_module, copy.deepcopy(subgraph.graph_module.graph))
    # vmap has no rule for this primitive. Half types widen, as they do in a generated kernel.
    cast = torch.ops.prims.convert_element_type.default
    for node in module.graph.find_nodes(op="call_function", target=cast):
        x, dtype = node.args
        dtype = torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype
        node.target, node.args, node.kwargs = (
            torch.ops.aten._to_copy.default,
            (x,),
            {"dtype": dtype},
        )
    module.recompile()
    return base64.b64encode(pickle.dumps(module)).decode()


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


@torch.library.impl(_LIBRARY, "flex_attention", "PrivateUse1")
def _forward(with_largest: bool, *problem: Any) -> tuple[Tensor, ...]:
    out, *statistics = _attention(*problem).forward(with_largest)
    return out, *(x.float() for x in statistics)


@torch.library.register_fake("torch_ocl::flex_attention", lib=_LIBRARY)
def _forward_shapes(_largest: bool, query: Tensor, _key: Tensor, value: Tensor, *_: Any) -> Any:
    statistics = (query.new_empty(query.shape[:3], dtype=torch.float32) for _ in range(2))
    return empty_like_heads(query, value.size(3)), *statistics


@torch.library.impl(_LIBRARY, "flex_attention_backward", "PrivateUse1")
def _backward(joint: str, _learned: object, *others: Any) -> list[Tensor]:
    attention = _attention(*others[4:])
    return attention.backward(Mod(_unpacked(joint), attention.score_mod.captured), *others[:4])


@torch.library.register_fake("torch_ocl::flex_attention_backward", lib=_LIBRARY)
def _backward_shapes(_joint: str, learned: Sequence[Tensor], *others: Any) -> list[Tensor]:
    of_operands = [empty_like_heads(x, x.size(3)) for x in others[4:7]]
    return of_operands + [x.new_empty(x.shape) for x in learned]


def _problem(
    operands: Sequence[Any],
    score_mod: ir.Subgraph,
    block_mask: Sequence[Any],
    scale: float,
    of_score_mod: Sequence[Any],
    of_mask_mod: Sequence[Any],
) -> list[Any]:
    captured = [*of_score_mod, *of_mask_mod]
    return [
        *operands,
        float(scale),
        _packed(score_mod),
        _packed(block_mask[-1]),
        [x if isinstance(x, ir.IRNode) else None for x in captured],
        [x for x in captured if not isinstance(x, ir.IRNode)],
        len(of_score_mod),
        list(block_mask[2:6]),
        list(block_mask[-3:-1]),
    ]


def _call(operator: Any, *arguments: Any) -> Any:
    return lowering.fallback_handler(operator.default, add_to_fallback_set=False)(*arguments)


def lower_forward(*arguments: Any) -> Any:
    *operands, score_mod, block_mask, scale, options, of_score_mod, of_mask_mod = arguments
    problem = _problem(operands, score_mod, block_mask, scale, of_score_mod, of_mask_mod)
    return _call(torch.ops.torch_ocl.flex_attention, options.get("OUTPUT_MAX", True), *problem)


def lower_backward(*arguments: Any) -> Any:
    *tensors, score_mod, joint, block_mask, scale, _, of_score_mod, of_mask_mod = arguments
    problem = _problem(tensors[:3], score_mod, block_mask, scale, of_score_mod, of_mask_mod)
    places = Mod(joint.graph_module, of_score_mod).gradient_places()
    learned = [of_score_mod[place] for place in places]
    operator = torch.ops.torch_ocl.flex_attention_backward
    results = _call(operator, _packed(joint), learned, *tensors[3:], *problem)
    found = dict(zip(places, results[3:], strict=True))
    return *results[:3], tuple(map(found.get, range(len(of_score_mod))))
