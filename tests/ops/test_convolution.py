import pytest
import torch
import torch.nn.functional as F
from expecttest import assert_expected_inline
from helpers import FLOATS, check, laid_out, message_of, random
from hypothesis import assume, given, settings
from hypothesis import strategies as st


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
    assert_expected_inline(
        message_of(RuntimeError, F.conv2d, x, w.cpu()),
        """Expected all tensors to be on the same device, but convolution_overrideable got input on ocl:0 and weight on cpu""",
    )
