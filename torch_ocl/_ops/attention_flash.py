"""Attention in FlashAttention's layout: dense, packed or paged, with a window, a cap and ALiBi.

A dense tensor is [batch, tokens, heads, width], a packed one is [tokens, heads, width], and a paged
one is [pages, tokens, heads, width]. PyTorch's operators, jagged tensors and the shim's flash_attn
all come here.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _C
from ._engines import check, launcher

_DTYPES = (torch.float16, torch.bfloat16, torch.float32)
_INDICES = (torch.int32, torch.int64)
_NO_ROOM = "attention: the new keys do not fit their cache, or their page or row is out of range"
# c0 and c1 are the cap and its reciprocal. c2 is the slopes, and c3 and c4 are its strides.
_CAPPED = "tanh(score * given->c1)"
_ALIBI = (
    " - one_of_f32(given->c2, at.batch * given->c3 + at.head * given->c4)"
    " * fabs(to_vec(at.query + at.lead - at.key))"
)


class Call(NamedTuple):
    """The arguments of torch.ops.ocl._flash_attention. engines/attention/attention.h has more."""

    query: Tensor
    key: Tensor
    value: Tensor
    scale: float | None = None
    dropout: float = 0.0
    behind: int = -1
    ahead: int = -1
    from_the_end: bool = True
    cap: float = 0.0
    slopes: Tensor | None = None
    query_offsets: Tensor | None = None
    key_offsets: Tensor | None = None
    most_queries: int = 0
    most_keys: int = 0
    key_counts: Tensor | None = None
    added_keys: int = 0
    padding: Tensor | None = None
    pages: Tensor | None = None


def can_fuse(query: Tensor, value: Tensor) -> bool:
    widths = int(query.size(-1)), int(value.size(-1))
    return (
        query.dtype in _DTYPES
        and 0 not in widths
        and _C.attention_fits(query.get_device(), *widths)
    )


def _check_table(table: Tensor | None, name: str, *sizes: int) -> None:
    if table is not None and not (
        table.dtype in _INDICES and table.dim() == len(sizes) and len(table) == sizes[0]
    ):
        raise RuntimeError(
            f"attention: {name} must be int32 or int64, with {len(sizes)} dimension(s) and "
            f"{sizes[0]} entries in the first, but is {table.dtype} of shape {list(table.shape)}"
        )


def _check_shapes(call: Call) -> int:
    """Returns the number of sequences."""
    q, k, v = call[:3]
    is_packed, is_paged = call.query_offsets is not None, call.pages is not None
    ranks = 4 - is_packed, *[4 - (is_packed and not is_paged)] * 2
    if not (
        (q.dim(), k.dim(), v.dim()) == ranks
        and k.shape[:-1] == v.shape[:-1]
        and q.size(-1) == k.size(-1)
        and k.size(-2)
        and q.size(-2) % k.size(-2) == 0
        and (is_packed or is_paged or len(q) == len(k))
    ):
        layout = "[tokens, heads, width]" if is_packed else "[batch, tokens, heads, width]"
        raise RuntimeError(
            f"attention: a query of shape {list(q.shape)} does not go with a key of "
            f"{list(k.shape)} and a value of {list(v.shape)}. Each is {layout}, or a cache is "
            "[pages, tokens, heads, width], and the key's heads must divide the query's"
        )
    if not (q.dtype == k.dtype == v.dtype and can_fuse(q, v)):
        raise RuntimeError(
            "attention: the query, the key and the value must all be float16, bfloat16 or float32, "
            f"in heads that the device has room for, but are {q.dtype}, {k.dtype} and {v.dtype}, "
            f"of widths {q.size(-1)} and {v.size(-1)}"
        )
    if call.query_offsets is None:
        check(call.key_offsets is None, "attention: the keys have offsets, but the queries none")
        return len(q)
    check(
        call.key_offsets is not None or (is_paged and call.key_counts is not None),
        "attention: packed queries need the keys' offsets too, or else pages and counts of keys",
    )
    sequences = max(call.query_offsets.numel() - 1, 0)
    _check_table(call.query_offsets, "the queries' offsets", sequences + 1)
    _check_table(call.key_offsets, "the keys' offsets", sequences + 1)
    return sequences


def _mods(call: Call, sequences: int) -> _C.Mods:
    score, derivative, captured = "score", "", list[Any]([call.cap, 1 / (call.cap or 1)])
    if call.cap > 0:
        score, derivative = (
            f"given->c0 * {_CAPPED}",
            f"vec t = {_CAPPED}; return fmax(1 - t * t, (vec)0)",
        )
    if (slopes := call.slopes) is not None:
        shape = sequences, call.query.size(-2)
        check(
            slopes.shape in (shape, shape[1:]) and slopes.is_floating_point(),
            f"attention: ALiBi's slopes must be floats of shape {list(shape[1:])} or {list(shape)}",
        )
        slopes = slopes.float().expand(shape)
        score, captured = score + _ALIBI, [*captured, slopes, *slopes.stride()]
    return _C.Mods(f"return {score}", derivative, "", captured)


def _by_heads(x: Tensor) -> Tensor:
    """As the engine takes it."""
    return (x if x.dim() == 4 else x[None]).transpose(1, 2)


def _engine(call: Call) -> _C.Attention | None:
    """None if no query sees a key."""
    sequences = _check_shapes(call)
    _check_table(call.key_counts, "the counts of keys", sequences)
    _check_table(call.padding, "the left padding", sequences)
    _check_table(call.pages, "the table of pages", sequences, -1)
    check(0 <= call.dropout < 1, "attention: dropout must be at least 0, and below 1")
    check(call.cap >= 0, "attention: a soft cap must not be negative")
    check(
        not call.dropout or (call.pages is None and call.padding is None),
        "attention: a cache takes no dropout",
    )
    if not (sequences and call.query.numel() and call.key.numel()) or (
        call.pages is not None and not call.pages.numel()
    ):
        return None
    a = _C.Attention()
    a.query, a.key, a.value = (
        _by_heads(x if x.stride(-1) == 1 else x.contiguous()) for x in call[:3]
    )
    a.scale = call.query.size(-1) ** -0.5 if call.scale is None else call.scale
    a.dropout, a.from_the_end, a.added_keys = call.dropout, call.from_the_end, call.added_keys
    a.most_queries, a.most_keys = call.most_queries, call.most_keys
    tables = "query_offsets", "key_offsets", "key_counts", "padding", "pages"
    present = [name for name in tables if getattr(call, name) is not None]
    for name in present:
        setattr(a, name, getattr(call, name).contiguous())
    if call.cap or call.slopes is not None:
        a.mods = _mods(call, sequences)
    # Where it can, a call shares the programs of scaled_dot_product_attention.
    queries, keys = call.query.size(-3), call.key.size(-3)
    a.behind, a.ahead = call.behind, -1 if queries == 1 and call.from_the_end else call.ahead
    if not present and (a.behind, a.ahead) == (-1, 0) and (queries == keys or not a.from_the_end):
        a.causal, a.ahead = True, -1
    return a


def forward_shapes(_op: object, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The result, each query's logsumexp, and the state that dropout used."""
    query, _, value = arguments[:3]
    *batch, tokens, heads, _ = query.shape
    return (
        query.new_empty(*batch, tokens, heads, value.size(-1)),
        query.new_empty(*batch, heads, tokens, dtype=torch.float32),
        query.new_empty(2, dtype=torch.int64),
    )


def _attend(call: Call, out: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    a = _engine(call)
    own, logsumexp, state = forward_shapes(None, *call)
    out = own if out is None else out
    check(
        (out.shape, out.dtype, out.stride(-1)) == (own.shape, own.dtype, 1),
        "attention: `out` must have the result's shape and dtype, and a contiguous last dimension",
    )
    if a is None:
        return out.zero_(), logsumexp.fill_(-torch.inf), state
    a.out, a.logsumexp, a.generator = _by_heads(out), logsumexp.view(a.query.shape[:3]), state
    a.forward()
    return out, logsumexp, state


def _flash_attention(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    return _attend(Call(*arguments))


def backward_shapes(_op: object, *arguments: Any) -> tuple[Tensor, ...]:
    return tuple(map(torch.empty_like, arguments[4:7]))


def _flash_attention_gradients(
    grad: Tensor, out: Tensor, logsumexp: Tensor, state: Tensor, *arguments: Any
) -> tuple[Tensor, ...]:
    call = Call(*arguments)
    if (a := _engine(call)) is None:
        return tuple(map(torch.zeros_like, call[:3]))
    shape = *call.query.shape[:-1], call.value.size(-1)
    check(
        grad.shape == out.shape == shape
        and grad.dtype == out.dtype == call.query.dtype
        and (logsumexp.dtype, logsumexp.numel()) == (torch.float32, out.numel() // shape[-1])
        and (not call.dropout or (state.itemsize, state.numel()) == (8, 2))
        and (call.key_counts, call.padding, call.pages) == (None,) * 3,
        "attention: the gradient, the result and the logsumexp are not those of this forward pass",
    )
    a.out, a.logsumexp = _by_heads(out), logsumexp.reshape(a.query.shape[:3]).contiguous()
    if call.dropout:
        a.generator = state.view(torch.int64)
    grads = a.backward(_by_heads(grad))
    return tuple(x.transpose(1, 2).view(y.shape) for x, y in zip(grads, call[:3], strict=True))


def _wants_gradient(call: Call) -> bool:
    return torch.is_grad_enabled() and any(x.requires_grad for x in call[:3])


class FlashAttention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> tuple[Tensor, ...]:
        with torch._C._AutoDispatchBelowAutograd():
            results = torch.ops.ocl._flash_attention(*arguments)
        context.mark_non_differentiable(*results[1:])
        context.set_materialize_grads(False)
        context.others = [None if isinstance(x, Tensor) else x for x in (*results, *arguments)]
        tensors = (x if isinstance(x, Tensor) else None for x in (*results, *arguments))
        context.save_for_backward(*tensors)
        return results

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        pairs = zip(context.saved_tensors, context.others, strict=True)
        saved = [other if tensor is None else tensor for tensor, other in pairs]
        grads = () if grad is None else torch.ops.ocl._flash_attention_gradients(grad, *saved)
        return *grads, *[None] * (len(saved) - 3 - len(grads))


def with_gradient(op: Any, *arguments: Any) -> Sequence[Tensor]:
    call = Call(*arguments)
    if not _wants_gradient(call):
        with torch._C._AutoDispatchBelowAutograd():
            return op(*call)
    check(
        call.key_counts is None and call.padding is None and call.pages is None,
        "attention: there is no gradient with pages, counts of keys or left padding",
    )
    return FlashAttention.apply(*call)


def _window(is_causal: bool, behind: int | None, ahead: int | None) -> tuple[int, int]:
    return -1 if behind is None else behind, 0 if is_causal else -1 if ahead is None else ahead


def _from_aten(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_offsets: Tensor | None,
    key_offsets: Tensor | None,
    most_queries: int,
    most_keys: int,
    dropout: float,
    is_causal: bool,
    with_weights: bool,
    scale: float | None,
    behind: int | None,
    ahead: int | None,
    key_counts: Tensor | None = None,
    slopes: Tensor | None = None,
    pages: Tensor | None = None,
    _splits: int | None = None,
) -> Call:
    check(not with_weights, "attention: the fused kernels do not return their weights")
    return Call(
        *(query, key, value, scale, dropout, *_window(is_causal, behind, ahead), True, 0.0, slopes),
        *(query_offsets, key_offsets, most_queries, most_keys, key_counts, 0, None, pages),
    )


def _flash_attention_forward(*arguments: Any) -> tuple[Tensor, ...]:
    call = _from_aten(*arguments)
    check(
        not _wants_gradient(call) or (call.key_counts, call.slopes, call.pages) == (None,) * 3,
        "_flash_attention_forward: its gradient would ignore seqused_k, alibi_slopes and "
        "block_table, so those are for inference only",
    )
    out, logsumexp, state = _attend(call)
    return (
        out,
        logsumexp,
        state.view(torch.uint64),
        state.new_empty((), dtype=torch.uint64),
        out.new_empty(0),
    )


def _flash_attention_forward_no_dropout_inplace(out: Tensor, *arguments: Any) -> Tensor:
    call = _from_aten(*arguments)
    check(not call.dropout, "attention: this operator takes no dropout")
    return _attend(call, out)[1]


def _flash_attention_backward(grad: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    *operands, out, logsumexp = arguments[:5]
    *lengths_and_mask, state, _, scale, behind, ahead = arguments[5:]
    call = _from_aten(*operands, *lengths_and_mask, *[False, scale, behind, ahead])
    return _flash_attention_gradients(grad, out, logsumexp, state, *call)


def _append_to_cache(
    key_cache: Tensor,
    value_cache: Tensor,
    keys: Tensor,
    values: Tensor,
    counts: Tensor,
    pages: Tensor | None,
) -> None:
    tensors = dict(key_cache=key_cache, value_cache=value_cache, keys=keys, values=values)
    if not (
        {(x.dim(), x.dtype, x.shape[2:]) for x in tensors.values()}
        == {(4, keys.dtype, keys.shape[2:])}
        and (key_cache.shape, keys.shape) == (value_cache.shape, values.shape)
        and key_cache.stride(3) == value_cache.stride(3) == 1
    ):
        shapes = ", ".join(f"{x.dtype} {list(x.shape)}" for x in tensors.values())
        raise RuntimeError(
            "attention: the two caches and the new keys and values must agree in dtype, heads and "
            f"width, and the caches' last dimension must be contiguous, but they are {shapes}"
        )
    _check_table(counts, "the counts of keys", len(keys))
    _check_table(pages, "the table of pages", len(keys), -1)
    keys, values = (x if x.stride(3) == 1 else x.contiguous() for x in (keys, values))
    check(key_cache.numel() or not keys.numel(), _NO_ROOM)
    types: Any = dict(COUNT=counts.dtype, PAGE=(counts if pages is None else pages).dtype)
    launcher("attention_flash.cl", "append_to_cache", keys.dtype, keys.numel(), **types)(
        key_cache=key_cache,
        value_cache=value_cache,
        keys=keys,
        values=values,
        key_cache_strides=_by_heads(key_cache).stride()[:3],
        value_cache_strides=_by_heads(value_cache).stride()[:3],
        key_strides=_by_heads(keys).stride()[:3],
        value_strides=_by_heads(values).stride()[:3],
        counts=counts.contiguous(),
        pages=None if pages is None else pages.contiguous(),
        most_pages=1 if pages is None else pages.size(1),
        all_pages=len(key_cache),
        page=key_cache.size(1),
        tokens=keys.size(1),
        heads=keys.size(2),
        width=keys.size(3),
        items=keys.numel(),
        message=_C.fault_code(_NO_ROOM),
    )


def no_results(_op: object, *_: Any) -> None:
    """For tracing."""
