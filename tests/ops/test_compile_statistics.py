"""A batch norm's statistics inside a convolution's kernel, against the CPU's eager results."""

import re

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled
from helpers import assert_matches, check, count_launches, message_of, random
from torch._inductor.utils import run_and_get_code

from torch_ocl import _C
from torch_ocl._compiler import statistics

LAST = torch.channels_last


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    torch.compiler.reset()
    monkeypatch.setattr(statistics, "_LEAST_ELEMENTS", 0)


def with_moments(x, w, stride=1):
    padding = [w.size(2) // 2] * 2
    return torch.ops.ocl._convolution_with_moments(x, w, [stride] * 2, padding, [1, 1])


def operands(image, weight, dtype=torch.float32, layout=LAST):
    return [random(*shape, dtype=dtype).to(memory_format=layout) for shape in (image, weight)]


@pytest.mark.sample(2)
@pytest.mark.parametrize(
    "image, weight, stride, dtype, layout",
    [
        ((4, 24, 10, 12), (80, 24, 1, 1), 1, torch.float16, LAST),
        ((2, 3, 24, 16), (16, 3, 7, 7), 2, torch.bfloat16, LAST),
        ((1, 320, 4, 8), (32, 320, 3, 3), 1, torch.float32, LAST),
        ((8, 8, 6, 14), (48, 8, 3, 3), 1, torch.float32, torch.contiguous_format),
    ],
    ids=["ragged tiles", "strided", "split", "channels first"],
)
def test_the_moments_are_the_stored_results(image, weight, stride, dtype, layout):
    x, w = operands(image, weight, dtype, layout)
    x += 30  # far from zero, where a sum of squares would cancel
    out, moments = with_moments(x.to("ocl"), w.to("ocl"), stride)
    assert_matches(out, F.conv2d(x.double(), w.double(), None, stride, w.size(2) // 2), dtype)
    runs = out.cpu().double().movedim(1, -1).reshape(len(moments), -1, len(w))
    assert_matches(moments[:, 0], runs.mean(1), torch.float32)
    assert_matches(moments[:, 1], runs.var(1, correction=0), torch.float32)


@pytest.mark.sample(4)
def test_every_tile_gives_the_same_bits_and_most_need_no_second_launch():
    if torch.ocl.get_device_properties().schedule != "gpu":
        pytest.skip("only the gpu schedule has these tiles")
    x, w = (t.to("ocl") for t in operands((4, 24, 10, 12), (80, 24, 1, 1)))
    before, launches = _C.tuning(), []
    _C.take_choices()
    want = with_moments(x, w)[1]
    [(key, options)] = _C.take_choices().items()
    try:
        for option in options:
            _C.set_tuning({key: option})
            launches.append(count_launches(lambda: with_moments(x, w)))
            assert torch.equal(with_moments(x, w)[1], want), option
    finally:
        _C.set_tuning(before)
    assert launches.count(1) > len(options) / 2


def block(x, w, scale):
    y = F.conv2d(x, w, padding=1)
    running = torch.zeros_like(scale).detach(), torch.ones_like(scale).detach()
    return F.batch_norm(y, *running, scale, training=True).tanh() + y, *running


@pytest.mark.sample(2)
@pytest.mark.parametrize(
    "rows, layout, rides", [(8, LAST, True), (7, LAST, False), (8, torch.contiguous_format, False)]
)
def test_a_training_step(rows, layout, rides):
    tensors = [*operands((2, 5, rows, 6), (32, 5, 3, 3), layout=layout), random(32)]
    _, (code, *_) = run_and_get_code(check, compiled(block), *tensors, grad=True)
    rides &= torch.ocl.get_device_properties().schedule == "gpu"
    assert ("= torch.ops.ocl._convolution_with_moments" in code) == rides
    assert ("extern_kernels.convolution(" in code) != rides
    if rides:  # on the operands as they lie
        assert re.search(r"_with_moments.default\(primals_\d, primals_\d, ", code)


def test_sizes_that_do_not_suit_are_named():
    x, w = (torch.ones(shape, device="ocl") for shape in ((1, 2, 3, 5), (16, 2, 1, 1)))
    assert "its 15 pixels of 32" in message_of(RuntimeError, with_moments, x, w)
    assert "does not suit a weight" in message_of(RuntimeError, with_moments, x, w[:, :1])
