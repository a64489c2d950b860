"""The cases of packed, paged and block-sparse attention. The CPU computes them with a mask."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import symbolic_trace

from ..workload import both_ways, forward, hot


def _masked(
    q: Tensor, k: Tensor, v: Tensor, shown: Tensor, cap: float = 0, added: Any = 0
) -> Tensor:
    """Of [..., heads, tokens, width]."""
    k, v = (x.repeat_interleave(q.size(-3) // x.size(-3), -3) for x in (k, v))
    scores = q @ k.mT / q.size(-1) ** 0.5
    scores = cap * (scores / cap).tanh() if cap else scores
    return (scores + added).masked_fill(~shown, -torch.inf).softmax(-1) @ v


def packed(cap: float, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Three causal sequences, one of them empty, in a window."""
    from torch_ocl._flash_attn import flash_attn_varlen_func

    total = len(q)
    cut, reach = total // 3, total // 2
    if q.is_cpu:
        i, j = torch.arange(total)[:, None], torch.arange(total)
        shown = ((i < cut) == (j < cut)) & (j <= i) & (i - j <= reach)
        q, k, v = (x.transpose(0, 1) for x in (q, k, v))
        return _masked(q, k, v, shown, cap).transpose(0, 1)
    ends = torch.tensor([0, cut, cut, total], dtype=torch.int32, device=q.device)
    return flash_attn_varlen_func(
        q, k, v, ends, ends, total, total, window_size=(reach, 0), softcap=cap
    )


def paged(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """The pages are in reverse, and each sequence ends in its own queries, as keys and values."""
    from torch_ocl._flash_attn import flash_attn_with_kvcache

    pages = torch.arange(len(k) - 1, -1, -1, dtype=torch.int32).view(len(q), -1)
    old, new = pages.size(1) * k.size(1) - q.size(1) - 3, q[:, :, : k.size(2)]
    if q.is_cpu:
        k, v = (
            torch.cat([x[pages].flatten(1, 2)[:, :old], new], 1).transpose(1, 2) for x in (k, v)
        )
        shown = torch.arange(k.size(2)) <= old + torch.arange(q.size(1))[:, None]
        return _masked(q.transpose(1, 2), k, v, shown).transpose(1, 2)
    named: Any = dict(cache_seqlens=old, block_table=pages.to(q.device), causal=True)
    return flash_attn_with_kvcache(q, k.clone(), v.clone(), new, new, **named)


def _score_mod(score: Any, _b: Any, head: Any, query: Any, key: Any, slopes: Any) -> Any:
    return 20 * (score / 20).tanh() + slopes[head] * (key - query)


def _mask_mod(_b: Any, _h: Any, query: Any, key: Any, documents: Any) -> Any:
    return (documents[query] == documents[key]) | (key < 2)


class _Flex(torch.autograd.Function):
    """What compiled code calls, without the wait for PyTorch's compiler."""

    @staticmethod
    def forward(context: Any, problem: Any, *_operands: Tensor) -> Tensor:
        from torch_ocl._ops.custom import attention_flex

        out, logsumexp, _ = attention_flex.forward(problem, False)
        context.saved = problem, out.detach(), logsumexp
        return out

    @staticmethod
    def backward(context: Any, grad: Tensor) -> Any:
        from torch_ocl._ops.custom import attention_flex

        problem, *results = context.saved
        joint = attention_flex.Mod(_graph(_joint), problem.score_mod.captured)
        return None, *attention_flex.backward(problem, joint, results[0], results[1], grad, None)


def _joint(score: Any, _b: Any, _h: Any, _q: Any, _k: Any, grad: Any, _slopes: Any) -> Any:
    return [grad * (1 - (score / 20).tanh() ** 2)]


_graph = cache(symbolic_trace)


def flex(block: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Two documents that both see the first keys, with a soft cap and ALiBi."""
    from torch.nn.attention.flex_attention import create_block_mask

    from torch_ocl._ops.custom.attention_flex import Mod, Problem

    i, j = torch.arange(q.size(2))[:, None], torch.arange(k.size(2))
    documents, slopes = j // (2 * len(j) // 3), torch.linspace(0.01, 0.001, q.size(1))
    if q.is_cpu:
        return _masked(
            q, k, v, _mask_mod(0, 0, i, j, documents), 20, slopes[:, None, None] * (j - i)
        )
    mask = create_block_mask(
        lambda b, h, i, j: _mask_mod(b, h, i, j, documents),
        None,
        None,
        len(i),
        len(j),
        "cpu",
        block,
    )
    lists = mask.to(q.device).as_tuple()[2:10]
    mods = (
        Mod(_graph(_score_mod), [slopes.to(q.device)]),
        Mod(_graph(_mask_mod), [documents.to(q.device)]),
    )
    return _Flex.apply(Problem(q, k, v, q.size(3) ** -0.5, *mods, lists, (block, block)), q, k, v)


SMALL = {
    "packed attention": both_ways(partial(packed, 3), (23, 2, 6), *[(23, 1, 6)] * 2),
    "paged attention": forward(paged, (2, 5, 1, 6), *[(4, 9, 1, 6)] * 2),
    "paged attention, one query": forward(paged, (2, 1, 2, 6), *[(4, 9, 1, 6)] * 2),
    "flex attention": both_ways(partial(flex, 8), (1, 2, 27, 6), *[(1, 1, 27, 6)] * 2),
    "attention, few keys": both_ways(
        torch.nn.functional.scaled_dot_product_attention, (1, 1, 520, 2), *[(1, 1, 3, 2)] * 2
    ),
}
LARGE = {
    "large packed attention": hot(partial(packed, 0), (700, 4, 64), *[(700, 2, 64)] * 2),
    "large paged attention": forward(
        paged, (3, 1, 8, 64), *[(12, 256, 2, 64)] * 2, in_half_types=True
    ),
    "large flex attention": hot(partial(flex, 128), *[(1, 4, 500, 64)] * 3),
}
