"""Masks, infinities and large scales, in the engines that rearrange a sum."""

import math

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_matches

from torch_ocl import _C


def assert_same_kinds(got, want, tolerance):
    largest = want[want.isfinite()].abs().max().item()
    torch.testing.assert_close(
        got.cpu().to(want), want, rtol=0, atol=tolerance * largest, equal_nan=True
    )


@pytest.mark.parametrize("fill", [-1e9, torch.finfo(torch.float32).min])
def test_a_query_whose_keys_are_all_masked(fill):
    given = [torch.randn(2, 2, tokens, 16) for tokens in (70, 90, 90, 70)]
    mask = torch.zeros(70, 90)
    mask[0], mask[67], mask[5, 40:] = fill, fill, fill

    def gradients(device, attend):
        *leaves, slope = (x.to(device, copy=True).requires_grad_() for x in given)
        return torch.autograd.grad(attend(*leaves, mask.to(device)), leaves, slope)

    wanted = gradients("cpu", lambda q, k, v, mask: (q @ k.mT / 4 + mask).softmax(-1) @ v)
    for got, want in zip(gradients("ocl", F.scaled_dot_product_attention), wanted, strict=True):
        assert_matches(got, want)


@pytest.fixture
def winograd():
    before = _C.tuning()
    _C.take_choices()

    def choose():
        keys = [key for key in _C.take_choices() if key.startswith("conv3x3")]
        assert len(keys) == 3
        _C.set_tuning(before | dict.fromkeys(keys, "winograd"))

    yield choose
    _C.set_tuning(before)


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("spoilt", range(3), ids=["image", "filter", "gradient"])
def test_winograds_method_spreads_nothing(spoilt, value, winograd):
    given = [torch.randn(2, 11, 9, 10), torch.randn(9, 11, 3, 3), torch.randn(2, 9, 9, 10)]
    given.append(torch.randn(9))

    def passes(device, convolve):
        x, w, slope, bias = (t.to(device, copy=True).requires_grad_() for t in given)
        y = convolve(x, w, bias)
        return y, *torch.autograd.grad(y, (x, w), slope)

    def by_definition(x, w, bias):
        windows = F.pad(x, (1, 1, 1, 1)).unfold(2, 3, 1).unfold(3, 3, 1)
        return (windows[:, None] * w[:, :, None, None]).sum((2, 5, 6)) + bias[:, None, None]

    def convolve(x, w, bias):
        return F.conv2d(x, w, bias, padding=1)

    passes("ocl", convolve), winograd()
    given[spoilt][(1, 8, 0, 0) if spoilt == 0 else (1, 8, 1, 1)] = value
    for got, want in zip(passes("ocl", convolve), passes("cpu", by_definition), strict=True):
        assert_same_kinds(got.detach(), want.detach(), 1e-4)


def eight_bits(levels, scales):
    weight, scales = (levels * 16 - 128).to("ocl", torch.int8), (scales / 16).to("ocl")
    return lambda x: torch._weight_int8pack_mm(x, weight, scales)


def four_bits(levels, scales):
    pairs = (levels[:, ::2] << 4 | levels[:, 1::2]).to("ocl", torch.uint8)
    packed = torch._convert_weight_to_int4pack(pairs, 4)
    factors = torch.stack([scales, scales * 0], 1).repeat(2, 1, 1).to("ocl")
    return lambda x: torch._weight_int4pack_mm(x, packed, 128, factors)


def gptq(levels, scales):
    words = (levels.T.reshape(-1, 8, 16) << torch.arange(0, 32, 4)[:, None]).sum(1).int()
    zeros, groups = torch.full((2, 2), 0x77777777).int(), torch.arange(256).int() // 128
    parts = [part.to("ocl") for part in (words, zeros, scales.repeat(2, 1), groups)]
    return lambda x: torch.ops.ocl.gptq_matmul(x, *parts)


@pytest.mark.parametrize("rows", [3, 33])
@pytest.mark.parametrize("pack", [eight_bits, four_bits, gptq])
def test_packed_weights_beyond_float16_and_an_infinite_input(pack, rows):
    levels, scales = torch.randint(16, (16, 256)), torch.full((16,), 32000.0).half()
    x = (torch.randn(rows, 256) / 1000).half()
    x[1, 133], x[0, 7] = math.inf, -math.inf
    want = (x.double()[:, None] * ((levels - 8) * scales.double()[:, None])).sum(2)
    assert_same_kinds(pack(levels, scales)(x.to("ocl")), want, 2e-3)
