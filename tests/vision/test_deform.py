import pytest
import torch
from helpers import FLOATS, assert_matches, check, in_both_formats, message_of, random
from torch.nn import functional as F
from torchvision import ops

from torch_ocl._ops.libraries.vision import deform


def problem(channels=6, groups=1, offset_groups=1, size=(3, 3), dtype=torch.float32, **options):
    """The input, offsets, weight, bias and mask. Offsets are quarters, so some samples are on a pixel."""
    x, weight = random(3, channels, 9, 11), random(4, channels // groups, *size)
    places = F.conv2d(x, weight, groups=groups, **options).shape[2:]
    taps = offset_groups * size[0] * size[1]
    offset = (random(3, 2 * taps, *places) * 8).round() / 4
    return [t.to(dtype) for t in (x, offset, weight, random(4), random(3, taps, *places))]


def convolve(x, offset, weight, bias=None, mask=None, **options):
    return ops.deform_conv2d(x, offset, weight, bias, mask=mask, **options)


@pytest.mark.parametrize(
    "layer",
    [{}, {"channels": 1, "size": (1, 1)}, {"channels": 150}, {"groups": 2, "offset_groups": 3},
     {"channels": 4, "groups": 4, "offset_groups": 4, "size": (2, 3)}],
    ids=str,
)  # fmt: skip
@pytest.mark.parametrize(
    "options", [{}, {"stride": (2, 1), "padding": (1, 3), "dilation": (1, 2)}], ids=str
)
def test_results_and_gradients(layer, options):
    x, *rest = problem(**layer, **options)
    for image in in_both_formats(x):
        check(lambda *t: convolve(*t, **options), image, *rest, grad=True)
    check(lambda *t: convolve(*t, **options), x, *rest[:2], grad=True)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_other_dtypes(dtype):
    check(convolve, *problem(dtype=dtype), grad=True)


@pytest.mark.parametrize("most", [1, 1500, 7000])
def test_in_blocks_of_rows_or_images(most, monkeypatch):
    monkeypatch.setattr(deform, "_MOST_VALUES", most)
    check(lambda *t: convolve(*t, padding=(0, 1)), *problem(padding=(0, 1)), grad=True)


def test_samples_far_outside_are_zero():
    x, offset, *rest = problem()
    offset[0, 0], offset[1, 3], offset[2] = 1e6, -1e6, 40
    check(convolve, x, offset, *rest, grad=True)


def test_an_empty_batch():
    x, offset, weight, bias, mask = problem()
    check(convolve, x[:0], offset[:0], weight, bias, mask[:0])


def test_gradients_repeat_bit_for_bit():
    inputs = [t.to("ocl").requires_grad_() for t in problem(40)]
    first, *others = (torch.autograd.grad(convolve(*inputs).sin().sum(), inputs) for _ in range(4))
    assert all(a.equal(b) for other in others for a, b in zip(first, other, strict=True))


def test_autocast_computes_in_float32():
    x, offset, weight, bias, mask = problem()
    x, offset = x.half(), offset.half()
    with torch.autocast("ocl"):
        got = convolve(*(t.to("ocl") for t in (x, offset, weight, bias, mask)))
    assert_matches(got, convolve(x.float(), offset.float(), weight, bias, mask), torch.float16)


def test_bad_arguments_are_named():
    x, offset, weight, bias, mask = (t.to("ocl") for t in problem())
    for words, *arguments in (
        ("offset should have shape", x, offset[:, :, 1:], weight),
        ("mask should have shape", x, offset, weight, bias, mask[:, 1:]),
        ("bias should have shape", x, offset, weight, bias[1:]),
        ("same number of groups", x, offset, weight[:, :4]),
        ("do not divide", x, offset.repeat(1, 4, 1, 1), weight),
        ("too small", x[:, :, :2], offset, weight),
        ("same type", x, offset.half(), weight),
        ("same device", x, offset, weight.cpu()),
    ):
        assert words in message_of(RuntimeError, convolve, *arguments)
    assert "stride must be" in message_of(RuntimeError, convolve, x, offset, weight, stride=0)
