"""The attention functions. Results always repeat, so `deterministic` changes nothing."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from torch_ocl._ops.attention_flash import Call

from .layers.rotary import apply_rotary_emb

Window = tuple[int, int]


def _attend(
    operands: tuple[Tensor, Tensor, Tensor],
    causal: bool,
    window: Window,
    cap: float | None,
    **named: Any,
) -> tuple[Tensor, Tensor]:
    if any(x.is_cpu for x in operands):
        raise RuntimeError("flash_attn: q, k and v must be on the GPU")
    q, k, v = operands
    call = Call(
        q, k, v, behind=window[0], ahead=0 if causal else window[1], cap=cap or 0.0, **named
    )
    return torch.ops.ocl._flash_attention(*call)[:2]


def _returned(results: tuple[Tensor, Tensor], with_weights: bool) -> Any:
    """The weights are never stored, so None stands for them."""
    return (*results, None) if with_weights else results[0]


def _hint(longest: int | Tensor) -> int:
    """It matters only to speed, and reading it from the device would make the host wait."""
    return 0 if isinstance(longest, Tensor) else longest


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Of [batch, tokens, heads, width]. Masks line the last query up with the last key."""
    named = dict(dropout=dropout_p, scale=softmax_scale, slopes=alibi_slopes)
    return _returned(_attend((q, k, v), causal, window_size, softcap, **named), return_attn_probs)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int | Tensor,
    max_seqlen_k: int | Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """Of [tokens, heads, width], where the offsets say where each sequence starts."""
    results = _attend(
        (q, k, v),
        causal,
        window_size,
        softcap,
        dropout=dropout_p,
        scale=softmax_scale,
        slopes=alibi_slopes,
        query_offsets=cu_seqlens_q,
        key_offsets=cu_seqlens_k,
        most_queries=_hint(max_seqlen_q),
        most_keys=_hint(max_seqlen_k),
        pages=block_table,
    )
    return _returned(results, return_attn_probs)


def flash_attn_qkvpacked_func(qkv: Tensor, *arguments: Any, **named: Any) -> Any:
    """Of [batch, tokens, 3, heads, width]."""
    q, k, v = qkv.unbind(2)
    return flash_attn_func(q, k, v, *arguments, **named)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *arguments: Any, **named: Any) -> Any:
    """`kv` is [batch, tokens, 2, heads, width]."""
    k, v = kv.unbind(2)
    return flash_attn_func(q, k, v, *arguments, **named)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int | Tensor, *arguments: Any, **named: Any
) -> Any:
    """Of [tokens, 3, heads, width]."""
    q, k, v = qkv.unbind(1)
    lengths = cu_seqlens, cu_seqlens, max_seqlen, max_seqlen
    return flash_attn_varlen_func(q, k, v, *lengths, *arguments, **named)


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *arguments: Any, **named: Any) -> Any:
    """`kv` is [tokens, 2, heads, width]."""
    k, v = kv.unbind(1)
    return flash_attn_varlen_func(q, k, v, *arguments, **named)


@torch.no_grad()
def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Writes `k` and `v` into the caches after each sequence's `cache_seqlens`, and attends."""
    if block_table is not None and cache_batch_idx is not None:
        raise RuntimeError("flash_attn: give block_table or cache_batch_idx, but not both")
    if (k is None) != (v is None) or (k is not None and cache_seqlens is None):
        raise RuntimeError("flash_attn: k, v and cache_seqlens are all needed to extend the cache")
    if (rotary_cos is None) != (rotary_sin is None) or (rotary_cos is not None and k is None):
        raise RuntimeError("flash_attn: rotary_cos needs rotary_sin, and new keys to rotate")
    counts = cache_seqlens
    if isinstance(counts, int):
        counts = q.new_full((len(q),), counts, dtype=torch.int32)
    pages = block_table if cache_batch_idx is None else cache_batch_idx[:, None]
    if pages is None:
        k_cache, v_cache = k_cache[: len(q)], v_cache[: len(q)]
    if k is not None and counts is not None:
        if rotary_cos is not None and rotary_sin is not None:
            turn = rotary_cos, rotary_sin, rotary_interleaved, False, counts
            k = apply_rotary_emb(k, *turn)
            # Without a mask, every query stands at the first new place.
            is_masked = causal or max(window_size) >= 0
            q = apply_rotary_emb(q if is_masked else q.flatten(1, 2)[:, None], *turn).view(q.shape)
        torch.ops.ocl._append_to_cache(k_cache, v_cache, k, v, counts, pages)
    results = _attend(
        (q, k_cache, v_cache),
        causal,
        window_size,
        softcap,
        scale=softmax_scale,
        slopes=alibi_slopes,
        key_counts=counts,
        added_keys=0 if k is None else k.size(1),
        padding=cache_leftpad,
        pages=pages,
    )
    return results if return_softmax_lse else results[0]


def _wrapped_flash_attn_forward(*_arguments: Any, **_named: Any) -> NoReturn:
    """Some releases of diffusers import these two whenever they find the package."""
    raise NotImplementedError("torch-ocl has only flash_attn's public functions")


_wrapped_flash_attn_backward = _wrapped_flash_attn_forward
