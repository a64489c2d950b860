"""Pointwise code inside a product's kernel, against the CPU's eager results."""

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, launches
from helpers import check, random, to_device


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()


def layers(activation):
    return lambda x, w, bias, v: F.linear(activation(F.linear(x, w, bias)), v)


def gated(x, w, bias, v):
    return F.linear(F.silu(F.linear(x, w)) * F.linear(x, w.flip(0), bias), v)


def operands(rows, depth=40, width=72, dtype=torch.float32):
    shapes = (*rows, depth), (width, depth), (width,), (9, width)
    return [random(*shape, dtype=dtype) / 4 for shape in shapes]


def launches_with(fusion, step):
    torch.compiler.reset()
    with torch._inductor.config.patch(epilogue_fusion=fusion):
        return launches(step)


@pytest.mark.parametrize(
    "function, rows, depth, width",
    [
        (layers(F.gelu), (3, 50), 40, 72),
        (layers(F.silu), (2, 1), 64, 75),
        (layers(lambda x: F.gelu(x, approximate="tanh")), (21,), 6000, 13),
    ],
    ids=["tiles", "few rows", "split and ragged"],
)
def test_a_training_step_saves_a_launch_each_way(function, rows, depth, width):
    tensors = operands(rows, depth, width)
    tensors[0] /= depth**0.5 / 6
    check(compiled(function), *tensors, grad=True)
    leaves = [to_device(x).requires_grad_() for x in tensors]

    def step():
        return torch.autograd.grad(compiled(function)(*leaves).sum(), leaves[:2])

    assert launches_with(True, step) == launches_with(False, step) - 2


def test_a_gate_reads_the_other_product():
    tensors = operands((2, 33))
    check(compiled(gated), *tensors)
    on_device = [to_device(x) for x in tensors]

    def step():
        return compiled(gated)(*on_device)

    assert launches_with(True, step) == launches_with(False, step) - 1


def test_sizes_may_change():
    function = compiled(layers(F.silu), dynamic=True)
    for rows in (3, 50), (2, 7):
        check(function, *operands(rows), grad=True)


def test_bfloat16():
    check(compiled(layers(F.relu)), *operands((3, 50), dtype=torch.bfloat16))


def test_operands_that_an_epilogue_cannot_take():
    def function(x, w, y, scale):
        product = x @ w
        return (x @ w.flip(0)).relu() * scale, (x @ w.flip(1)).tanh() * y.T, product.exp() + y[0]

    check(compiled(function), random(24, 9), random(9, 24) / 3, random(24, 24), random(24))


def test_an_unaligned_second_operand():
    function = compiled(lambda x, w, y: (x @ w).sigmoid() * y[1:].view(24, 16))
    check(function, random(24, 9), random(9, 16), random(24 * 16 + 1))
