import math

import pytest
import torch
import torch.nn.functional as F
from helpers import FLOATS, assert_matches, check, random
from torch.nn.attention import SDPBackend, sdpa_kernel

attend = F.scaled_dot_product_attention


def heads(queries, keys, width=64, value_width=None, shared=1, dtype=torch.float32):
    """Laid out as a model makes them, with the heads of a token side by side."""
    shapes = [(queries, 2 * shared, width), (keys, 2, width), (keys, 2, value_width or width)]
    return [random(2, *shape, dtype=dtype).transpose(1, 2) for shape in shapes]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "queries, keys", [(2, 700), (3, 257), (7, 5), (201, 201), (70, 333), (150, 40)]
)
def test_lengths_with_shared_heads(queries, keys, causal):
    check(
        lambda *qkv: attend(*qkv, is_causal=causal, enable_gqa=True),
        *heads(queries, keys, shared=3),
        grad=True,
    )


@pytest.mark.parametrize("queries", [1, 77])
@pytest.mark.parametrize("width, value_width", [(13, 22), (128, 128)])
def test_widths(queries, width, value_width):
    check(lambda *qkv: attend(*qkv, scale=0.2), *heads(queries, 90, width, value_width), grad=True)


@pytest.mark.parametrize("width", [pytest.param(256, marks=pytest.mark.slow), 512])
def test_wide_heads_stay_fused(width):
    def fused(*qkv):
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return attend(*qkv)

    check(fused, *heads(70, 50, width), grad=True)


@pytest.mark.parametrize("queries, keys", [(12, 1100), (1100, 12)])
def test_one_head_is_split_among_work_groups(queries, keys):
    inputs = [t[:1, :1] for t in heads(queries, keys)]
    check(attend, *inputs, grad=True)

    def results():
        qkv = [t.to("ocl").requires_grad_() for t in inputs]
        out = attend(*qkv)
        return [out, *torch.autograd.grad(out, qkv, out.detach())]

    assert all(map(torch.equal, results(), results()))


@pytest.mark.parametrize("scale", [0.0, -0.3, 1e4])
def test_unusual_scales(scale):
    q, k, v = heads(70, 90)
    check(lambda *qkv: attend(*qkv, scale=scale), q.round(), k.round(), v)


@pytest.mark.parametrize("queries", [1, 100])
@pytest.mark.parametrize("dtype", FLOATS[1:3])
def test_half_types(queries, dtype):
    check(attend, *heads(queries, 130, dtype=dtype), grad=True)


@pytest.mark.parametrize("queries", [2, 99])
@pytest.mark.parametrize("shape", [(2, 1, 1, 300), (None, 300), (2, 2, None, 300)])
def test_masks_may_hide_every_key(queries, shape):
    keep = torch.rand([size or queries for size in shape]) > 0.3
    keep[0], keep[..., :260] = False, False
    bias = torch.randn(keep.shape).masked_fill(~keep, -math.inf)
    check(attend, *heads(queries, 300), keep, grad=True)
    check(lambda q, k, v: attend(q, k, v, bias.to(q)), *heads(queries, 300), grad=True)


def test_one_causal_query_sees_only_the_first_key():
    q, k, v = (t.to("ocl").requires_grad_() for t in heads(1, 700))
    out = attend(q, k, v, is_causal=True)
    out.sum().backward()
    assert out.equal(v[:, :, :1])
    assert v.grad.sum((0, 1, 3)).tolist() == pytest.approx([256] + [0] * 699)
    assert max(q.grad.abs().max(), k.grad.abs().max()) < 1e-5  # zero but for rounding


def test_nan_reaches_only_its_query():
    q, k, v = heads(40, 40)
    q[0, 0, 3, 5] = math.nan
    assert attend(q.to("ocl"), k.to("ocl"), v.to("ocl")).isnan().any(3).nonzero().tolist() == [
        [0, 0, 3]
    ]


def test_dropout_is_the_same_going_backward():
    q, k, v = (t.to("ocl").requires_grad_() for t in heads(150, 64))
    torch.manual_seed(1)
    identity = torch.eye(64).expand(2, 2, 64, 64).contiguous().to("ocl")
    kept = (attend(q, k, identity, dropout_p=0.25) != 0).cpu()  # the weights themselves
    assert kept.float().mean() == pytest.approx(0.75, abs=0.01)
    assert not kept[0, 0].equal(kept[1, 0])
    torch.manual_seed(1)
    out = attend(q, k, v, dropout_p=0.25)
    host = [t.detach().cpu().double().requires_grad_() for t in (q, k, v)]
    want = ((host[0] @ host[1].mT / 8).softmax(3) * kept / 0.75) @ host[2]
    assert_matches(out, want, torch.float32)
    grads = [
        torch.autograd.grad(y.square().sum(), xs) for y, xs in ((out, (q, k, v)), (want, host))
    ]
    for got, wanted in zip(*grads, strict=True):
        assert_matches(got, wanted, torch.float32)


def test_what_is_not_fused_still_runs_on_the_device():
    check(attend, *heads(9, 9), random(9, 9), grad=True)  # the mask wants a gradient
    check(attend, *(t[0] for t in heads(9, 9)))
    q = torch.ones(1, 1, 9, 8, device="ocl", requires_grad=True)
    assert "FusedAttention" in attend(q, q, q).grad_fn.name()
    with sdpa_kernel(SDPBackend.MATH):
        assert "FusedAttention" not in attend(q, q, q).grad_fn.name()


def test_memory_grows_linearly(no_garbage):
    def peak(tokens):
        qkv = [torch.ones(1, 1, tokens, 64, device="ocl", requires_grad=True) for _ in range(3)]
        torch.ocl.reset_peak_memory_stats()
        before = torch.ocl.memory_allocated()
        attend(*qkv, is_causal=True).sum().backward()
        return torch.ocl.max_memory_allocated() - before

    workspace = 40 * 2**20  # at most two blocks of scores; all 4096^2 would take 64 MiB each
    assert peak(4096) < 8 * 4096 * 64 * 4 + workspace


def test_attention_for_inference():
    x, padding = random(2, 5, 12), torch.arange(5) >= torch.tensor([[5], [2]])
    weights = random(36, 12) / 3, random(36), random(12, 12), random(12)
    check(
        lambda x, m, *w: torch.ops.aten._native_multi_head_attention(
            x, x, x, 12, 3, *w, m, True, False, 1
        ),
        x,
        padding,
        *weights,
    )
    check(lambda x, bias: torch.ops.aten._transform_bias_rescale_qkv(x, bias, 2), x, weights[3])
    check(
        lambda x, m: torch._masked_softmax(x, m.expand_as(x).contiguous(), 2, 2),
        x,
        torch.arange(12) > 7,
        grad=True,
    )
