"""Packed, paged and windowed attention, against its definition in float64 on the CPU."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_matches, check, count_launches, random
from torch.nn.attention import varlen
from torch.nn.attention.varlen import AuxRequest, varlen_attn
from torch.utils.flop_counter import FlopCounterMode

from torch_ocl import _C
from torch_ocl._flash_attn import (
    flash_attn_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_with_kvcache,
)
from torch_ocl._flash_attn.bert_padding import pad_input, unpad_input
from torch_ocl._flash_attn.layers.rotary import RotaryEmbedding, apply_rotary_emb

slow, sample = pytest.mark.slow, pytest.mark.sample
SLOPES = torch.tensor([0.5, 0.25, 0.02, 0])


def defined(q, k, v, causal=False, window_size=(-1, -1), softcap=0, alibi_slopes=None, kept=1):
    """For one sequence of [tokens, heads, width]: the result, and the logsumexp."""
    k, v = (x.repeat_interleave(q.size(1) // x.size(1), 1).transpose(0, 1) for x in (k, v))
    scores = q.transpose(0, 1) @ k.mT / q.size(2) ** 0.5
    scores = softcap * torch.tanh(scores / softcap) if softcap else scores
    ahead = torch.arange(k.size(1)) - torch.arange(len(q))[:, None] - (k.size(1) - len(q))
    if alibi_slopes is not None:
        scores = scores - alibi_slopes[:, None, None] * ahead.abs()
    left, right = (math.inf if side < 0 else side for side in window_size)
    scores = scores.masked_fill((ahead < -left) | (ahead > (0 if causal else right)), -math.inf)
    return (torch._safe_softmax(scores, -1) * kept @ v).transpose(0, 1), scores.logsumexp(-1)


def offsets(lengths, first=0, dtype=torch.int32):
    return torch.tensor([0, *lengths]).cumsum(0).add(first).to("ocl", dtype)


def operands(queries, keys, dtype=torch.float32, batch=()):
    return [
        random(*batch, n, heads, 16, dtype=dtype)
        for n, heads in ((queries, 4), (keys, 2), (keys, 2))
    ]


def on_device(options):
    return {name: x.to("ocl") if torch.is_tensor(x) else x for name, x in options.items()}


def check_packed(queries, keys, dtype=torch.float32, **options):
    def attend(q, k, v):
        if q.is_ocl:
            lengths = offsets(queries), offsets(keys), max(queries), max(keys)
            return flash_attn_varlen_func(q, k, v, *lengths, **on_device(options))
        parts = zip(q.split(queries), k.split(keys), v.split(keys), strict=True)
        return torch.cat([defined(*part, **options)[0] for part in parts])

    check(attend, *operands(sum(queries), sum(keys), dtype), grad=True)


OPTIONS = {
    "plain": {},
    "causal": dict(causal=True),
    "window": dict(window_size=(21, 3)),
    "cap and alibi": dict(causal=True, softcap=2.0, alibi_slopes=SLOPES),
}


@pytest.mark.parametrize(
    "name", ["causal", "window", pytest.param("cap and alibi", marks=sample(2)), "plain"]
)
def test_packed_sequences(name):
    check_packed([150, 0, 1, 37, 5, 70], [131, 4, 9, 37, 0, 200], **OPTIONS[name])


@sample(3)
@pytest.mark.parametrize("name", OPTIONS)
def test_packed_sequences_that_decode(name):
    check_packed([1, 3, 0, 1], [700, 40, 9, 0], **OPTIONS[name])


@sample(8)
@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("queries, keys", [(140, 140), (9, 700), (600, 30), (2, 300)])
def test_dense_batches(name, queries, keys):
    def attend(q, k, v):
        if q.is_ocl:
            return flash_attn_func(q, k, v, **on_device(OPTIONS[name]))
        return torch.stack([defined(*x, **OPTIONS[name])[0] for x in zip(q, k, v, strict=True)])

    check(attend, *operands(queries, keys, batch=[2]), grad=True)


def test_pytorchs_function_its_logsumexp_and_tokens_outside_any_sequence():
    tensors = operands(60, 60)
    for x in tensors:
        x[:3], x[50:] = math.nan, math.nan
    given = [x.to("ocl").requires_grad_() for x in tensors]
    named = dict(window_size=(-1, 0), enable_gqa=True, return_aux=AuxRequest(lse=True))
    ends = offsets([7, 40], first=3, dtype=torch.long)
    out, logsumexp = varlen_attn(*given, ends, ends, 40, 40, **named)
    exact = [x.double().requires_grad_() for x in tensors]
    want = [defined(*(x[part] for x in exact), True) for part in (slice(3, 10), slice(10, 50))]
    padded = F.pad(torch.cat([x for x, _ in want]), (0, 0, 0, 0, 3, 10))
    assert_matches(out, padded, torch.float32)
    assert_matches(logsumexp[:, 3:50], torch.cat([x for _, x in want], 1), torch.float32)
    grads = [torch.autograd.grad(y.square().sum(), xs) for y, xs in ((out, given), (padded, exact))]
    for got, wanted in zip(*grads, strict=True):
        assert_matches(got, wanted, torch.float32)
    with torch.no_grad():
        into = torch.empty_like(out)
        assert varlen.varlen_attn_out(into, *given, ends, ends, 40, 40, **named)[0].equal(out)


def test_a_nan_stays_in_its_sequence():
    tensors = operands(50, 50)
    for x in tensors:
        x[21:30] = math.nan
    given, ends = [x.to("ocl").requires_grad_() for x in tensors], offsets([21, 9, 20])
    out = flash_attn_varlen_func(*given, ends, ends, 21, 21)
    for x in (out, *torch.autograd.grad(out, given, out.detach())):
        assert x.isnan().flatten(1).any(1).nonzero()[:, 0].tolist() == [*range(21, 30)]


@sample(2)
def test_dropout_is_the_same_going_backward():
    lengths, options = [13, 16], dict(window_size=(6, 2), softcap=3.0)
    tensors, ends = operands(29, 29), offsets(lengths)
    given = [x.to("ocl").requires_grad_() for x in tensors]

    def attend(v):
        torch.manual_seed(1)
        return flash_attn_varlen_func(*given[:2], v, ends, ends, 16, 16, 0.25, **options)

    identity = torch.cat([torch.eye(n, 16) for n in lengths])[:, None].expand(-1, 2, -1)
    kept = (attend(identity.to("ocl")) != 0).cpu().transpose(0, 1).split(lengths, 1)
    exact = [x.double().requires_grad_() for x in tensors]
    parts = zip(*(x.split(lengths) for x in exact), kept, strict=True)
    want = torch.cat(
        [defined(*x, **options, kept=f[..., : f.size(1)] / 0.75)[0] for *x, f in parts]
    )
    assert kept[1].diagonal(0, 1, 2).float().mean() == pytest.approx(0.75, abs=0.2)
    out = attend(given[2])
    got, wanted = (
        [y, *torch.autograd.grad(y.square().sum(), xs)] for y, xs in ((out, given), (want, exact))
    )
    for x, y in zip(got, wanted, strict=True):
        assert_matches(x, y, torch.float32)


def paged(sequences, size):
    """Shuffled pages among NaNs, and their table, which has -1 for those that are not in use."""
    most = max(len(x) for x in sequences) // size + 2
    table = torch.randperm(len(sequences) * most, generator=torch.Generator().manual_seed(0)).view(
        -1, most
    )
    cache = torch.full((table.numel(), size, *sequences[0].shape[1:]), math.nan).to(sequences[0])
    for row, x in zip(table, sequences, strict=True):
        for page, part in zip(row, x.split(size), strict=False):
            cache[page, : len(part)] = part
    return cache.to("ocl"), table.int().to("ocl")


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize(
    "size, name", [(48, "window"), pytest.param(256, "cap and alibi", marks=sample(2))]
)
def test_a_paged_cache_is_extended_and_read(queries, size, name):
    lengths, q = [300, 0, 95], random(3, queries, 4, 16)
    whole = [[random(n + queries, 2, 16) for n in lengths] for _ in "kv"]
    (k, table), (v, _) = (
        paged([F.pad(x[:-queries], (0, 0, 0, 0, 0, queries), value=math.nan) for x in xs], size)
        for xs in whole
    )
    new = [torch.stack([x[-queries:] for x in xs]).to("ocl") for xs in whole]
    named = dict(cache_seqlens=torch.tensor(lengths).int(), block_table=table, **OPTIONS[name])
    out = flash_attn_with_kvcache(q.to("ocl"), k, v, *new, **on_device(named))
    want = [
        defined(*(x.double() for x in xs), **OPTIONS[name])[0] for xs in zip(q, *whole, strict=True)
    ]
    assert_matches(out, torch.stack(want), torch.float32)
    assert_matches(k, paged(whole[0], size)[0].cpu())


@sample(2)
@pytest.mark.parametrize("queries", [[1, 1, 1], [30, 0, 2]])
def test_packed_queries_over_pages(queries):
    lengths, q = [300, 7, 95], random(sum(queries), 4, 16)
    whole = [[random(n, 2, 16) for n in lengths] for _ in "kv"]
    (k, table), (v, _) = (paged(xs, 64) for xs in whole)
    parts = zip(q.split(queries), *whole, strict=True)
    want = torch.cat([defined(*(x.double() for x in xs), True)[0] for xs in parts])
    given, most = (q.to("ocl"), k, v, offsets(queries)), (max(queries), 300)
    out = flash_attn_varlen_func(*given, offsets(lengths), *most, causal=True, block_table=table)
    assert_matches(out, want, torch.float32)
    named = dict(seqused_k=torch.tensor(lengths).int().to("ocl"), block_table=table)
    out = varlen_attn(*given, None, *most, window_size=(-1, 0), enable_gqa=True, **named)
    assert_matches(out, want, torch.float32)


def turned(x, angles, interleaved):
    """Rotary embeddings, as products of complex numbers."""
    pairs = x[..., :8].unflatten(-1, (4, 2)) if interleaved else x[..., :8].unflatten(-1, (2, 4)).mT
    pairs = torch.view_as_real(
        torch.view_as_complex(pairs.contiguous()) * (1j * angles[:, None]).exp()
    )
    return torch.cat([(pairs if interleaved else pairs.mT).flatten(-2), x[..., 8:]], -1)


@sample(2)
@pytest.mark.parametrize("causal", [False, True])
def test_a_cache_with_rows_left_padding_and_rotary_embeddings(causal):
    rows, padding, lengths, angles = [2, 0], [5, 0], [40, 3], random(50, 4)
    (q, k, v), caches = operands(2, 2, batch=[2]), operands(1, 50, batch=[3])[1:]
    for cache in caches:
        cache[2, :5], cache[1] = math.nan, math.nan
    named = dict(cache_seqlens=lengths, cache_batch_idx=rows, cache_leftpad=padding)
    out = flash_attn_with_kvcache(
        *(x.to("ocl") for x in (q, *caches, k, v, angles.cos(), angles.sin())),
        **{name: torch.tensor(x).int().to("ocl") for name, x in named.items()},
        causal=causal,
        rotary_interleaved=causal,
    )
    for i, n in enumerate(lengths):
        own, old = angles[n : n + 2], [x[rows[i], padding[i] : n] for x in caches]
        keys, values = torch.cat([old[0], turned(k[i], own, causal)]), torch.cat([old[1], v[i]])
        query = turned(q[i], own if causal else own[:1], causal)
        assert_matches(out[i], defined(query, keys, values, causal)[0])


def test_the_helpers_of_flash_attn():
    x, shown = random(2, 5, 3, 2, 16), torch.tensor([[1, 1, 0, 0, 0], [0, 1, 1, 1, 1]])
    tokens, places, ends, longest, used = unpad_input(x, shown)
    assert (ends.tolist(), longest, used.tolist()) == ([0, 2, 6], 4, [2, 4])
    assert pad_input(tokens, places, 2, 5).equal(x * shown[..., None, None, None])
    angles = torch.arange(5)[:, None] * 10000 ** -(torch.arange(4) / 4)
    got = RotaryEmbedding(8)(x)
    torch.testing.assert_close(got[:, :, 1], turned(x[:, :, 1], angles, False))
    assert got[:, :, 2].equal(x[:, :, 2])
    got = apply_rotary_emb(tokens[:, 0], angles.cos(), angles.sin(), cu_seqlens=ends)
    torch.testing.assert_close(got, turned(tokens[:, 0], angles[[0, 1, 0, 1, 2, 3]], False))


@pytest.mark.parametrize("longest", [1, 20])
@pytest.mark.parametrize("ends", [[0, 12, 9, 20], [-1, 5, 9, 20], [0, 5, 9, 2**31 - 1]], ids=str)
@pytest.mark.parametrize("of_keys", [False, True])
def test_bad_offsets_raise(longest, ends, of_keys):
    both = [torch.tensor(ends).int().to("ocl"), offsets([5, 4, 11])][:: -1 if of_keys else 1]
    with pytest.raises(RuntimeError, match="offsets must not decrease, and must lie within"):
        flash_attn_varlen_func(*(x.to("ocl") for x in operands(20, 20)), *both, longest, 20).cpu()


@pytest.mark.parametrize(
    "count, page, extends, message",
    [
        (97, 1, False, "count of keys"),
        (-1, 1, False, "count of keys"),
        (60, 2, False, "page, or its row of the cache, is out of range"),
        (60, -1, False, "page, or its row of the cache, is out of range"),
        (96, 1, True, "new keys do not fit"),
        (60, 2**30, True, "new keys do not fit"),
    ],
)
def test_bad_counts_and_pages_raise_and_write_nothing(count, page, extends, message):
    q, *new = (x.to("ocl") for x in operands(1, 1, batch=[1]))
    cache = torch.zeros(2, 48, 2, 16, device="ocl")
    named = dict(cache_seqlens=torch.tensor([count]), block_table=torch.tensor([[0, page]]))
    named = {name: x.int().to("ocl") for name, x in named.items()}
    with pytest.raises(RuntimeError, match=message):
        flash_attn_with_kvcache(q, cache, cache, *new * extends, **named).cpu()
    assert not cache.any()


def test_bad_arguments_are_explained():
    q, k, v = (x.to("ocl") for x in operands(6, 6))
    ends = offsets([6])
    for message, arguments in {
        "must divide the query's": (q[:, :3], k, v, ends, ends),
        "float16, bfloat16 or float32": (q.half(), k, v, ends, ends),
        "the keys' offsets must be int32 or int64": (q, k, v, ends, offsets([3, 3])),
        "same device": (q, k, v, ends.cpu(), ends),
        "must be on the GPU": (q.cpu(), k, v, ends, ends),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            flash_attn_varlen_func(*arguments, 6, 6)
    with pytest.raises(RuntimeError, match="for inference only"):
        given = q.requires_grad_(), k, v, ends, ends, 6, 6, 0.0, False, False
        torch.ops.aten._flash_attention_forward(*given, alibi_slopes=SLOPES.to("ocl"))


def test_launches_waits_and_memory(no_garbage):
    peaks = []
    for count in (20, 200):
        lengths = [count] + [1] * count
        given = [x.to("ocl").requires_grad_() for x in operands(2 * count, 2 * count)]
        ends, results = offsets(lengths), []
        torch.ocl.reset_peak_memory_stats()
        before = torch.ocl.memory_allocated(), _C.activity()["waits"]

        def forward(given=given, ends=ends, results=results, count=count):
            results.append(flash_attn_varlen_func(*given, ends, ends, count, count, causal=True))

        assert count_launches(forward) == 1
        [out] = results
        assert count_launches(lambda y=out, x=given: torch.autograd.grad(y, x, y.detach())) <= 3
        assert _C.activity()["waits"] == before[1]
        peaks.append(torch.ocl.max_memory_allocated() - before[0])
        del out, results, forward
    assert peaks[1] <= 10 * peaks[0]


@sample(2)
def test_a_graph_follows_the_offsets():
    tensors, ends = operands(40, 40), offsets([10, 30])
    given, graph = [x.to("ocl") for x in tensors], torch.ocl.Graph()
    with torch.ocl.graph(graph):
        out = flash_attn_varlen_func(*given, ends, ends, 40, 40)
    ends[1] = 25
    graph.replay()
    parts = zip(*(x.split([25, 15]) for x in tensors), strict=True)
    assert_matches(out, torch.cat([defined(*part)[0] for part in parts]))


@slow
def test_it_compiles():
    def attend(qkv):
        if qkv.is_cpu:
            return torch.stack([defined(*x.sin().unbind(1), True, softcap=2)[0] for x in qkv])
        run = lambda x: flash_attn_qkvpacked_func(x.sin(), causal=True, softcap=2.0)  # noqa: E731
        return torch.compile(run, fullgraph=True)(qkv)

    check(attend, random(2, 40, 3, 2, 16), grad=True)

    def pytorchs(q, k, v):
        if q.is_cpu:
            return defined(q, k, v)[0]
        ends = offsets([40])
        return torch.compile(varlen_attn, fullgraph=True)(
            q, k, v, ends, ends, 40, 40, enable_gqa=True
        )

    check(pytorchs, *operands(40, 40), grad=True)

    q, k, v = (x.to("ocl") for x in operands(1, 1, batch=[1]))
    cache, step = (
        torch.zeros(2, 1, 9, 2, 16, device="ocl"),
        torch.compile(flash_attn_with_kvcache, fullgraph=True),
    )
    out = step(q, cache[0], cache[1], k, v, cache_seqlens=0)
    assert_matches(out, v.cpu().repeat_interleave(2, 2))
    assert cache[0, :, :1].equal(k)


def test_operations_are_counted():
    q, k, v = (x.to("ocl").requires_grad_() for x in operands(20, 20))
    ends, scores = offsets([5, 15]), 4 * (25 + 225)
    for attend, count in (
        (lambda: flash_attn_varlen_func(q, k, v, ends, ends, 15, 15), scores),
        (lambda: F.scaled_dot_product_attention(*[q[None].transpose(1, 2)] * 3), 4 * 400),
    ):
        with FlopCounterMode(display=False) as counter:
            attend().sum().backward()
        assert counter.get_total_flops() == 7 * 2 * 16 * count


@slow
@pytest.mark.parametrize("seed", range(12))
def test_random_batches(seed):
    torch.manual_seed(seed)
    queries, keys = (torch.randint(300, (5,)) * (torch.rand(5) > 0.2) + 8 for _ in "qk")
    sides = next(itertools.islice(itertools.product([-1, 3, 50, 129], [-1, 0, 17]), seed, None))
    check_packed(queries.tolist(), keys.tolist(), window_size=sides)
