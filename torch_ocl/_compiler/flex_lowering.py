"""flex_attention in compiled code, where it is one operator each way.

An operator takes no function, and Inductor's cache may load compiled code in another process.
So `score_mod` and `mask_mod` travel as pickled graphs.
"""

import base64
import copy
import pickle
from collections.abc import Sequence
from typing import Any

import torch
from torch._inductor import ir, lowering
from torch.fx import GraphModule
from torch.nn.attention.flex_attention import _LARGE_SPARSE_BLOCK_SIZE

from .._ops.custom.attention_flex.mods import Mod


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


def _problem(
    operands: Sequence[Any],
    score_mod: ir.Subgraph,
    block_mask: Sequence[Any],
    scale: float,
    of_score_mod: Sequence[Any],
    of_mask_mod: Sequence[Any],
    lists: Sequence[Any],
) -> list[Any]:
    # Without a BlockMask, PyTorch makes one of a single block.
    is_whole = all(isinstance(n, int) and n == _LARGE_SPARSE_BLOCK_SIZE for n in block_mask[-3:-1])
    captured = [*of_score_mod, *of_mask_mod]
    return [
        *operands,
        float(scale),
        _packed(score_mod),
        _packed(block_mask[-1]),
        [x if isinstance(x, ir.IRNode) else None for x in captured],
        [x for x in captured if not isinstance(x, ir.IRNode)],
        len(of_score_mod),
        [] if is_whole else list(lists),
        list(block_mask[-3:-1]),
    ]


def _call(operator: Any, *arguments: Any) -> Any:
    return lowering.fallback_handler(operator.default, add_to_fallback_set=False)(*arguments)


def lower_forward(*arguments: Any) -> Any:
    *operands, score_mod, block_mask, scale, options, of_score_mod, of_mask_mod = arguments
    problem = _problem(
        operands, score_mod, block_mask, scale, of_score_mod, of_mask_mod, block_mask[2:6]
    )
    return _call(torch.ops.ocl._flex_attention, options.get("OUTPUT_MAX", True), *problem)


def lower_backward(*arguments: Any) -> Any:
    *tensors, score_mod, joint, block_mask, scale, _, of_score_mod, of_mask_mod = arguments
    problem = _problem(
        tensors[:3], score_mod, block_mask, scale, of_score_mod, of_mask_mod, block_mask[2:10]
    )
    places = Mod(joint.graph_module, of_score_mod).gradient_places()
    learned = [of_score_mod[place] for place in places]
    operator = torch.ops.ocl._flex_attention_backward
    results = _call(operator, _packed(joint), learned, *tensors[3:], *problem)
    found = dict(zip(places, results[3:], strict=True))
    return *results[:3], tuple(map(found.get, range(len(of_score_mod))))
