"""Operators that OpInfo has no entry for."""

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_matches, check, random

aten = torch.ops.aten


@pytest.mark.parametrize("dim", [0, 2])
def test_weight_norm(dim):
    v = random(4, 5, 6)
    check(
        lambda v, g: torch._weight_norm(v, g, dim),
        v,
        torch.norm_except_dim(v, 2, dim) + 1,
        grad=True,
    )


def test_the_pieces_of_sync_batch_norm_make_batch_norm():
    x, weight, bias, grad = random(6, 3, 5), random(3), random(3), random(6, 3, 5)
    leaves, running = (
        [t.clone().requires_grad_() for t in (x, weight, bias)],
        [torch.zeros(3), torch.ones(3)],
    )
    ours = [t.to("ocl") for t in running]
    out = F.batch_norm(leaves[0], *running, *leaves[1:], training=True)
    want = [out, *torch.autograd.grad(out, leaves, grad), *running]

    x, weight, bias, grad = (t.to("ocl") for t in (x, weight, bias, grad))
    means, scales = map(
        torch.stack,
        zip(*(torch.batch_norm_stats(part, 1e-5) for part in x.split([2, 4])), strict=True),
    )
    counts = torch.tensor([10.0, 20], device="ocl")
    stats = torch.batch_norm_gather_stats_with_counts(x, means, scales, *ours, 0.1, 1e-5, counts)
    *sums, dweight, dbias = torch.batch_norm_backward_reduce(
        grad, x, *stats, weight, True, True, True
    )
    dx = torch.batch_norm_backward_elemt(grad, x, *stats, weight, *sums, counts.int())
    got = [torch.batch_norm_elemt(x, weight, bias, *stats, 1e-5), dx, dweight, dbias, *ours]
    for mine, theirs in zip(got, want, strict=True):
        assert_matches(mine, theirs)
    check(
        lambda x, *running: (torch.batch_norm_update_stats(x, *running, 0.1), running),
        x.cpu(),
        *running,
    )


@pytest.mark.filterwarnings("ignore:torch.range")
@pytest.mark.parametrize(
    "make",
    [
        lambda **on: torch.tril_indices(5, 9, -2, **on),
        lambda **on: torch.triu_indices(9, 5, 1, dtype=torch.int32, **on),
        lambda **on: torch.triu_indices(0, 3, **on),
        lambda **on: torch.range(1, 2, 0.25, **on),
        lambda **on: torch.range(9, 1, -4, dtype=torch.long, **on),
        lambda **on: torch.kaiser_window(9, **on),
    ],
)
def test_factories(make):
    assert_matches(make(device="ocl"), make())


def test_fake_quantization():
    x, scales, zeros = random(3, 50), torch.tensor([0.1, 0.3, 0.02]), torch.tensor([0, 3, 9]).int()
    check(
        lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 2, 0, 15), x, grad=True, exact=True
    )
    check(
        lambda x, s, z: torch.fake_quantize_per_tensor_affine(x, s[0], z[1], 0, 15),
        x,
        scales,
        zeros,
        exact=True,
    )
    check(
        lambda *given: torch.fake_quantize_per_channel_affine(*given, 0, 0, 15),
        x,
        scales,
        zeros,
        exact=True,
    )


def test_products_of_mixed_dtypes():
    a, b = random(20, 16, dtype=torch.int8), random(16, 8, dtype=torch.int8)
    check(torch._int_mm, a, b)
    check(torch._weight_int8pack_mm, random(3, 16), a, random(20), exact=True)
    halves = (t.to("ocl").half() * 50 for t in (a, b))
    assert_matches(torch.mm(*halves, out_dtype=torch.float32), a.float() @ b.float() * 2500)


def test_attention_for_inference():
    x, padding = random(2, 5, 12), torch.arange(5) >= torch.tensor([[5], [2]])
    weights = random(36, 12) / 3, random(36), random(12, 12), random(12)
    check(
        lambda x, m, *w: aten._native_multi_head_attention(x, x, x, 12, 3, *w, m, True, False, 1),
        x,
        padding,
        *weights,
    )
    check(lambda x, bias: aten._transform_bias_rescale_qkv(x, bias, 2), x, weights[3])
    check(
        lambda x, m: torch._masked_softmax(x, m.expand_as(x).contiguous(), 2, 2),
        x,
        torch.arange(12) > 7,
        grad=True,
    )


@pytest.mark.skipif(not hasattr(aten, "_upsample_lanczos2d_aa"), reason="this torch lacks it")
def test_lanczos():
    check(
        lambda x: F.interpolate(x, (7, 40), mode="lanczos", antialias=True),
        random(1, 3, 20, 9),
        grad=True,
    )


def test_forward_mode_through_glu():
    check(lambda x, dx: torch.func.jvp(F.glu, (x,), (dx,)), random(3, 8), random(3, 8))


def test_random_slopes_are_in_range_and_reach_the_gradient():
    x = torch.linspace(-2, 2, 1000, device="ocl").requires_grad_()
    y = F.rrelu(x, 0.1, 0.3, training=True)
    [slopes] = torch.autograd.grad(y.sum(), x)
    assert y.equal(x * slopes) and slopes[500:].eq(1).all()
    assert 0.1 <= slopes[:500].min() < 0.11 < 0.29 < slopes[:500].max() < 0.3
