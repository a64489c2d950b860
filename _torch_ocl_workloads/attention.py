"""Attention, in training and in decoding."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F

from .checks import attention as forms
from .workload import FLOATS, Row, Shape, Use, Workload, both_ways, forward, title

_attend = F.scaled_dot_product_attention


def _causal(batch: int, heads: int, tokens: int, width: int, has_gradient: bool) -> Workload:
    # Half of each of two matmuls, and for the gradients of five more.
    work = (7 if has_gradient else 2) * batch * heads * tokens**2 * width / 1e9
    shapes = [(batch, heads, tokens, width)] * 3
    return Workload(
        partial(_attend, is_causal=True), shapes, has_gradient=has_gradient, amount=work
    )


def _decoding(dtype: torch.dtype) -> Iterator[tuple[str, Shape, Shape]]:
    """The query's shape, and the cache's."""
    yield "one query", (1, 32, 1, 128), (1, 32, 4096, 128)
    for key_heads in (8, 4):
        yield f"{32 // key_heads} heads to a key", (1, 32, 1, 128), (1, key_heads, 4096, 128)
    if dtype == torch.float16:
        yield "16 queries", (1, 32, 16, 128), (1, 32, 4096, 128)
        for width in (256, 512):
            yield f"width {width}", (1, 8, 1, width), (1, 8, 4096, width)


def _forms() -> Iterator[tuple[str, Workload]]:
    """Those that are more than a dense batch."""
    for width in (64, 128):
        tokens, heads = [(8192, 12, width)] * 3, [(4, 12, 1024, width)] * 3
        yield f"packed attention, width {width}", both_ways(partial(forms.packed, 0), *tokens)
        yield f"capped attention, width {width}", both_ways(partial(forms.packed, 30), *tokens)
        yield f"flex attention, width {width}", both_ways(partial(forms.flex, 128), *heads)
    cache = [(32, 256, 8, 128)] * 2
    yield "paged decoding", forward(forms.paged, (4, 1, 32, 128), *cache)
    yield "paged prefill", forward(forms.paged, (4, 256, 32, 128), *cache)
    yield (
        "flex decoding",
        forward(partial(forms.flex, 128), (2, 32, 1, 128), *[(2, 8, 4096, 128)] * 2),
    )


def rows() -> Iterator[Row]:
    for name, has_gradient in (("attention", False), ("attention and backward", True)):
        for tokens in (1024, 10_240):
            yield Use.BENCH, f"{name}, {tokens:,} tokens", _causal(1, 4, tokens, 64, has_gradient)
    yield (
        Use.BENCH,
        "attention, one query",
        forward(_attend, (4, 8, 1, 64), *[(4, 8, 4096, 64)] * 2),
    )
    for width in (64, 128):
        yield Use.TUNE, f"attention, width {width}", _causal(4, 8, 512, width, False)
        yield Use.TUNE, f"attention, width {width}, gradients", _causal(4, 8, 512, width, True)
    whole = both_ways(_attend, *[(2, 8, 1024, 64)] * 3, amount=6 * 2 * 16 * 1024**2 * 64 / 1e9)
    yield Use.SPEED, "attention and gradients, float16", replace(whole, dtype=torch.float16)
    for dtype in FLOATS:
        for width in (64, 128, 256, 512) if dtype == torch.float16 else (64, 128):
            trained = replace(_causal(8, 12, 1024, width, True), dtype=dtype, floor=0.5)
            yield Use.HOT, title(f"attention, width {width}", dtype), trained
        for name, query, cache in _decoding(dtype):
            attend = partial(_attend, enable_gqa=query[1] != cache[1])
            step = forward(attend, query, cache, cache, dtype=dtype)
            yield Use.HOT, title(f"decoding, {name}", dtype), step
        if dtype != torch.bfloat16:
            yield from (
                (Use.HOT, title(name, dtype), replace(form, dtype=dtype)) for name, form in _forms()
            )
