import math

import pytest
import torch
import torch.nn.functional as F
from helpers import FLOATS, assert_matches, check, random


@pytest.mark.parametrize("dtype", FLOATS[:3])
@pytest.mark.parametrize("rows, classes", [(300, 10), (5, 50_257)])
def test_fused(dtype, rows, classes):
    x, target = random(rows, classes, dtype=dtype), torch.randint(classes, (rows,))
    check(lambda x, target: F.cross_entropy(x, target, reduction="sum"), x, target, grad=True)


def test_extreme_scores_and_ignored_rows():
    x = random(4, 9) + 1e4
    x[0, :5] = -math.inf
    check(F.cross_entropy, x, torch.tensor([8, -100, 2, 0]), grad=True)
    check(F.cross_entropy, x, torch.full((4,), -100), grad=True)


def test_second_derivative():
    def slope(x, target):
        return torch.autograd.grad(F.cross_entropy(x, target), x, create_graph=True)[0]

    check(slope, random(6, 5), torch.randint(5, (6,)), grad=True)


def test_function_transforms():
    check(torch.func.grad(F.cross_entropy), random(6, 5), torch.randint(5, (6,)))


def test_a_bad_class_raises():
    with pytest.raises(RuntimeError, match="index 5 is out of bounds"):
        F.cross_entropy(torch.ones(2, 5, device="ocl"), torch.tensor([1, 5], device="ocl")).item()


def test_hooks_run_once_and_the_scores_may_change():
    def function(x, labels):
        scores, calls = x.requires_grad_() * 2, []
        scores.register_hook(lambda grad: calls.append(1) or grad / 2)
        loss = F.cross_entropy(scores, labels)
        scores.detach().zero_()
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        assert len(calls) == 1
        return slope, torch.autograd.grad(slope.square().sum(), x)

    check(function, random(3, 5), torch.tensor([0, 4, 2]))


@pytest.mark.parametrize("twice", [False, True])
def test_autocast_reads_halves_as_they_are(twice):
    def results(x, target, weight):
        with torch.autocast("ocl"):
            loss = F.cross_entropy(x.requires_grad_(), target, weight, reduction="sum")
        (slope,) = torch.autograd.grad(loss, x, create_graph=twice)
        return loss, torch.autograd.grad(slope.square().sum() + loss, x)[0] if twice else slope

    x, target, weight = random(64, 4001, dtype=torch.half), torch.arange(64), random(4001)
    moved = [tensor.to("ocl") for tensor in (x, target, weight)]
    before = torch.ocl.memory_allocated()
    torch.ocl.reset_peak_memory_stats()
    loss, slope = results(*moved)
    assert twice or torch.ocl.max_memory_allocated() - before < 2.1 * x.nbytes
    wanted = results(x.double(), target, weight.double())
    assert_matches(loss, wanted[0], torch.float32)
    assert_matches(slope, wanted[1], torch.half)
