from functools import partial

import pytest
import torch
import torch.nn.functional as F
from helpers import FLOATS, assert_matches, check, count_launches, in_both_formats, random


@pytest.mark.parametrize("shape", [(64, 10), (8, 40, 2, 2), (5, 3, 70, 71), (2, 6, 3, 4, 5)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_training_without_running_statistics(shape, channels_last):
    x = random(*shape) + 2
    if channels_last:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    parameters = random(shape[1]), random(shape[1])
    check(lambda x, w, b: F.batch_norm(x, None, None, w, b, True), x, *parameters, grad=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_running_statistics_are_updated_then_used(dtype):
    norm, reference = torch.nn.BatchNorm2d(4).to("ocl", dtype), torch.nn.BatchNorm2d(4).double()
    for training in (True, True, False):
        x = random(3, 4, 9, 9, dtype=dtype) * 2 + 1
        assert_matches(
            norm.train(training)(x.to("ocl")), reference.train(training)(x.double()), dtype
        )
    assert_matches(norm.running_mean, reference.running_mean, dtype)
    assert_matches(norm.running_var, reference.running_var, dtype)
    assert norm.num_batches_tracked.item() == 2


def test_backward_with_frozen_statistics():
    mean, variance = random(6), random(6).abs() + 0.1

    def frozen(x, weight, bias):
        return F.batch_norm(x, mean.to(x), variance.to(x), weight, bias)

    check(frozen, random(4, 6, 50), random(6), random(6), grad=True)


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


@pytest.mark.parametrize("shape", [(3, 260, 4, 5), (40, 4, 30, 32)], ids=["whole", "in parts"])
def test_a_gpu_takes_two_launches_each_way_at_most(shape):
    for x in in_both_formats(random(*shape, dtype=torch.half) + 30):
        norm, reference = (torch.nn.BatchNorm2d(shape[1], momentum=0.5) for _ in range(2))
        norm.to("ocl"), reference.double()
        moved, wide = x.to("ocl").requires_grad_(), x.double().requires_grad_()
        seed = torch.randn_like(x)
        step = partial(lambda x, seed, norm: norm(x).backward(seed), moved, seed.to("ocl"), norm)
        launches = count_launches(step)
        assert launches <= 5 or torch.ocl.get_device_properties().schedule == "cpu"  # one counts
        reference(wide).backward(seed.double())
        assert_matches(moved.grad, wide.grad, torch.half)
        assert_matches(norm.running_var, reference.running_var, torch.float32)
        assert_matches(norm.bias.grad, reference.bias.grad, torch.float32)
