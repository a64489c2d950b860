from functools import partial

import pytest
import torch
import torch.nn.functional as F
from expecttest import assert_expected_inline
from helpers import (
    FLOATS,
    among_nans,
    check,
    count_launches,
    laid_out,
    message_of,
    random,
    to_device,
)
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from torch_ocl import _C


@settings(max_examples=30)
@given(st.data(), st.integers(1, 3), st.booleans(), st.integers(1, 3))
def test_any_geometry(data, rank, transposed, groups):
    def numbers(low, high):
        return [data.draw(st.integers(low, high)) for _ in range(rank)]

    size, taps, stride, padding, dilation = (
        numbers(*r) for r in [(3, 11), (1, 4), (1, 3), (0, 2), (1, 2)]
    )
    extra = [data.draw(st.integers(0, s - 1)) * transposed for s in stride]
    reach = [d * (t - 1) + 1 for d, t in zip(dilation, taps, strict=True)]
    for n, r, s, p in zip(size, reach, stride, padding, strict=True):
        assume((n - 1) * s + r > 2 * p if transposed else n + 2 * p >= r)
    inputs, outputs = (data.draw(st.sampled_from([1, 3, 8])) for _ in range(2))
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    x, w = data.draw(laid_out((2, groups * inputs, *size))), data.draw(laid_out((*channels, *taps)))

    def convolve(x, w, bias):
        return torch.convolution(x, w, bias, stride, padding, dilation, transposed, extra, groups)

    check(convolve, x, w, random(groups * outputs), grad=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_dtypes_over_several_tiles(dtype):
    x, w, bias = (random(*s, dtype=dtype) for s in [(3, 40, 21, 19), (70, 40, 3, 2), (70,)])
    check(lambda x, w, bias: F.conv2d(x, w, bias, padding=1), x, w, bias, grad=True)


@pytest.mark.parametrize("taps, stride", [(1, 1), (1, 2), (3, 1), (3, 2), (7, 2)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_residual_network_layers(taps, stride, layout):
    x, w = (
        random(*s).contiguous(memory_format=layout) for s in [(4, 32, 30, 28), (48, 32, taps, taps)]
    )
    check(lambda x, w: F.conv2d(x, w, None, stride, taps // 2), x, w, grad=True)
    assert F.conv2d(x.to("ocl"), w.to("ocl")).is_contiguous(memory_format=layout)


@pytest.mark.sample(2)
@pytest.mark.parametrize("taps, stride, side", [(1, 1, 7), (3, 1, 7), (3, 2, 13), (1, 2, 14)])
def test_odd_rows_are_read_where_they_lie(taps, stride, side, either_program):
    x, w = among_nans(random(3, 10, 5, side)), random(20, 10, taps, taps)
    convolve = partial(F.conv2d, stride=stride, padding=taps // 2)
    check(convolve, x, w, random(20), grad=True)
    assert count_launches(partial(convolve, to_device(x), to_device(w))) == 1


def test_empty_batch():
    check(F.conv2d, random(0, 2, 5, 5), random(3, 2, 3, 3), grad=True)


def test_errors_name_their_cause():
    x, w = torch.ones(1, 2, 5, 5, device="ocl"), torch.ones(3, 2, 3, 3, device="ocl")
    assert_expected_inline(
        message_of(RuntimeError, F.conv2d, x[:, :1], w),
        """Given groups=1, weight of size [3, 2, 3, 3], expected input[1, 1, 5, 5] to have 2 channels, but got 1 channels instead""",
    )
    assert_expected_inline(
        message_of(RuntimeError, F.conv2d, x, w.half()),
        """Input type (float) and weight type (c10::Half) should be the same""",
    )
    mixed = message_of(RuntimeError, F.conv2d, x, w.cpu())
    assert mixed in (
        "Expected all tensors to be on the same device, but convolution_overrideable got input on ocl:0 and weight on cpu",
        # In torch 2.16, its own check comes first.
        "Expected all tensors to be on the same device, but got weight is on cpu, different from other tensors on ocl:0",
    )


@pytest.fixture
def winograd():
    """Runs a function with every 3x3 convolution that it makes tuned to Winograd's algorithm."""
    before = _C.tuning()

    def run(function):
        _C.take_choices()
        function()
        keys = [key for key in _C.take_choices() if key.startswith("conv3x3")]
        assert len(keys) == 3
        _C.set_tuning(dict.fromkeys(keys, "winograd"))
        function()

    yield run
    _C.set_tuning(before)


@pytest.mark.sample(2)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    "shape, padding",
    [((2, 19, 13, 18), 1), ((3, 16, 3, 5), 0), ((1, 8, 9, 9), (3, 2)), ((9, 64, 40, 40), 1)],
)
def test_winograd(winograd, layout, shape, padding):
    x, w = (random(*s).contiguous(memory_format=layout) for s in [shape, (27, shape[1], 3, 3)])
    winograd(lambda: check(lambda *a: F.conv2d(*a, padding=padding), x, w, random(27), grad=True))


def test_winograd_with_more_filters_than_a_cache_holds(winograd):
    x, w = random(1, 150, 6, 7), random(139, 150, 3, 3) / 12
    winograd(lambda: check(lambda *a: F.conv2d(*a, padding=1), x, w, random(139), grad=True))


@pytest.mark.sample(2)
@pytest.mark.parametrize("dtype", FLOATS[1:3])
def test_winograd_in_half_precision(winograd, dtype):
    x, w = random(2, 24, 20, 20, dtype=dtype), random(24, 16, 3, 3, dtype=dtype)
    winograd(lambda: check(F.conv_transpose2d, x, w, grad=True))


@pytest.mark.sample(2)
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "size, taps, stride", [((45, 50), 3, 1), ((45, 50), 5, 2), ((999,), 4, 1), ((7, 8, 9), 3, 1)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_depthwise(channels_last, size, taps, stride, dtype):
    x, w = random(3, 75, *size, dtype=dtype), random(75, 1, *[taps] * len(size), dtype=dtype)
    if channels_last:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    convolve = getattr(F, f"conv{len(size)}d")
    check(
        lambda *a: convolve(*a, stride, taps // 2, groups=75),
        x,
        w,
        random(75, dtype=dtype),
        grad=True,
    )


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    "shape, stride, padding, dilation",
    [((1, 4, 37, 301), 1, (3, 0), 1), ((50, 8, 7, 7), 1, 1, 1), ((2, 4, 41, 90), 3, 2, 2)],
)
def test_depthwise_tiles(layout, shape, stride, padding, dilation):
    x, channels = random(*shape).contiguous(memory_format=layout), shape[1]
    w, bias = random(channels, 1, 3, 4), random(channels)
    check(lambda *a: F.conv2d(*a, stride, padding, dilation, channels), x, w, bias, grad=True)


@pytest.mark.parametrize(
    "taps, stride, padding", [(16, 16, 0), (4, 2, 1), (6, 3, 4), (2, 3, 1), ((8, 3), (4, 1), 2)]
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_phases_with_equally_many_taps(taps, stride, padding, layout):
    layer = torch.nn.Conv2d(6, 8, taps, stride, padding, groups=2)
    x, w = (random(*s).to(memory_format=layout) for s in [(2, 6, 32, 37), layer.weight.shape])
    check(lambda x, w: F.conv2d(x, w, None, stride, padding, 1, 2), x, w, grad=True)
    y = layer(x).detach()
    check(lambda *a: F.conv_transpose2d(*a, stride, padding, 0, 2), y, w, random(6))
    y, w = y.to("ocl"), w.to("ocl")
    assert count_launches(lambda: F.conv_transpose2d(y, w, None, stride, padding, 0, 2)) <= 5
