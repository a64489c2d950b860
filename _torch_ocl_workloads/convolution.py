"""Convolutions."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .workload import FLOATS, Row, Use, Workload, forward, title


def _convolution(
    batch: int, inputs: int, outputs: int, side: int, taps: int, stride: int = 1, groups: int = 1
) -> Workload:
    weight = (outputs, inputs // groups, taps, taps)
    options = {"stride": stride, "padding": taps // 2, "groups": groups}
    return Workload(
        partial(F.conv2d, **options),
        [(batch, inputs, side, side), weight],
        amount=2 * batch * (side // stride) ** 2 * math.prod(weight) / 1e9 if groups == 1 else 0,
        peers=lambda x, w: x.conv2d(w, **options),
    )


def gradient(which: int, *tensors: Tensor) -> Tensor:
    """Only the input's or the weight's, from the result's gradient and those two."""
    wanted = [which == 0, which == 1, False]
    geometry = [1, 1], [1, 1], [1, 1], False, [0, 0], 1
    return torch.ops.aten.convolution_backward(*tensors, None, *geometry, wanted)[which]


def with_moments(x: Tensor, w: Tensor) -> Tensor:
    """A convolution's result, and the statistics of its runs of pixels, as rows."""
    from torch_ocl._ops._arguments import constants

    padding = [w.size(2) // 2] * 2
    if x.is_cpu:
        out = F.conv2d(x, w, padding=padding)
        runs = out.movedim(1, -1).reshape(-1, constants.MOMENT_ROWS, len(w))
        moments = torch.stack([runs.mean(1), runs.var(1, correction=0)], 1)
    else:
        x = x.contiguous(memory_format=torch.channels_last)
        out, moments = torch.ops.ocl._convolution_with_moments(x, w, [1, 1], padding, [1, 1])
    return torch.cat([out.movedim(1, -1).flatten(0, 2), moments.flatten(0, 1).to(out.dtype)])


def _trained(plain: Workload, dtype: torch.dtype, floor: float | None = None) -> Workload:
    return replace(plain, dtype=dtype, has_gradient=True, amount=3 * plain.amount, floor=floor)


def rows() -> Iterator[Row]:
    yield Use.BENCH, "convolution 3x3", _convolution(8, 64, 64, 56, 3)
    yield Use.BENCH, "convolution 3x3, stride 2", _convolution(8, 64, 128, 56, 3, 2)
    yield Use.BENCH, "convolution 1x1", _convolution(8, 256, 128, 28, 1)
    yield Use.BENCH, "convolution, depthwise", _convolution(8, 128, 128, 56, 3, groups=128)
    for channels, side in itertools.product((256, 64, 640), (28, 80, 7)):
        name = f"convolution to {channels} channels, side {side}"
        yield Use.TUNE, name, _convolution(8, 64, channels, side, 3, 2)
    for channels, side in itertools.product((64, 256, 32), (56, 20, 7)):
        name = f"3x3 convolution of {channels} channels, side {side}"
        yield Use.TUNE, name, (plain := _convolution(8, channels, channels, side, 3))
        for which, part in enumerate(("input", "weight")):
            alone = forward(partial(gradient, which), plain.shapes[0], *plain.shapes)
            yield Use.TUNE, f"{name}, {part} gradient", alone
    for dtype in FLOATS[:2]:
        trained = _trained(_convolution(16, 128, 128, 28, 3), dtype)
        yield Use.SPEED, title("convolution and gradients", dtype), trained
    for dtype in FLOATS:
        same, strided = (_trained(_convolution(32, 256, 256, 32, 3, s), dtype, 0.5) for s in (1, 2))
        yield Use.HOT, title("3x3 convolution", dtype), same
        last = replace(same, layout=torch.channels_last)
        yield Use.HOT, title("3x3 convolution, channels last", dtype), last
        if dtype != torch.bfloat16:
            yield Use.HOT, title("strided convolution", dtype), strided
        for taps in (1, 3):
            name = f"{taps}x{taps} convolution with a norm's statistics"
            riding = replace(
                _convolution(32, 256, 256, 32, taps), function=with_moments, peers=None
            )
            yield (
                Use.HOT,
                title(name, dtype),
                replace(riding, dtype=dtype, layout=torch.channels_last),
            )
    depthwise = _trained(_convolution(32, 64, 64, 56, 3, groups=64), torch.float32)
    yield Use.HOT, "depthwise", depthwise
    yield Use.HOT, "depthwise, channels last", replace(depthwise, layout=torch.channels_last)
