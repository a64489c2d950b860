"""Products with packed weights, and bitsandbytes' formats. The CPU computes from plain numbers."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from ..workload import Workload, forward


def _levels(count: int, *shape: int) -> Tensor:
    return torch.randint(count, shape, generator=torch.Generator().manual_seed(0)).byte()


def _in_pairs(levels: Tensor) -> Tensor:
    return levels[..., ::2] << 4 | levels[..., 1::2]


def _int8(x: Tensor, scales: Tensor) -> Tensor:
    weight = _levels(256, len(scales), x.size(1)).view(torch.int8)
    if x.is_cpu:
        return F.linear(x, weight * scales[:, None])
    return torch._weight_int8pack_mm(x, weight.to(x.device), scales)


def _int8_scaled_down(x: Tensor) -> Tensor:
    """In float16, with a scale that halves the weights for the product. No sum of these rounds."""
    x, weight, scale = x.round() / 64, _levels(3, 7, x.size(1)).view(torch.int8) - 1, 937.5
    if x.is_cpu:
        return F.linear(x, weight * scale).half()
    x = x.half()
    return torch._weight_int8pack_mm(x, weight.to(x.device), x.new_full([7], scale))


def _int4(inner_tiles: int, x: Tensor, pairs: Tensor) -> Tensor:
    levels, block = _levels(16, pairs.size(1), x.size(1)), x.size(1) // len(pairs)
    if x.is_cpu:
        scales, zeros = pairs.repeat_interleave(block, 0).unbind(2)
        return x @ ((levels.T - 8.0) * scales + zeros)
    weight = torch._convert_weight_to_int4pack(_in_pairs(levels).to(x.device), inner_tiles)
    return torch._weight_int4pack_mm(x, weight, block, pairs)


def _table(x: Tensor, bias: Tensor, values: Tensor, scale_values: Tensor, two: Tensor) -> Tensor:
    shape = [len(bias), x.size(1)]
    levels = _levels(16, shape[0] * shape[1])
    scale_levels = _levels(256, -(-len(levels) // 64))
    values, scale_values, (outer, mean) = values.float(), scale_values.float(), two.float()
    if x.is_cpu:
        scales = (scale_values[scale_levels.long()] * outer + mean).repeat_interleave(64)
        return F.linear(x, (values[levels.long()] * scales[: len(levels)]).view(shape), bias)
    nesting = scale_levels.to(x.device), scale_values, mean
    packed = _in_pairs(levels).to(x.device)
    return torch.ops.ocl._linear_4bit(x, packed, shape, outer, values, 64, bias, *nesting)


def _adam(parameter: Tensor, gradient: Tensor) -> Tensor:
    """A first step, and the 8-bit first moment that it leaves."""
    from torch_ocl._ops.libraries import bitsandbytes_blockwise

    values = torch.linspace(-1, 1, 256)
    signs = gradient.sign()  # whose moments are levels exactly
    if parameter.is_cpu:
        return torch.cat([parameter - 0.5 * signs, 0.25 * signs])
    values, count = values.to(parameter.device), len(parameter)
    first, second = (parameter.new_zeros(count, dtype=torch.uint8) for _ in range(2))
    scales = parameter.new_zeros(2, -(-count // 256))
    bitsandbytes_blockwise.update(
        *("adam", signs, parameter, (first, second), (scales[0], scales[1]), (values, values)),
        betas=(0.75, 0.5, 0),
        alpha=0,
        eps=0,
        step=1,
        lr=0.5,
        weight_decay=0,
    )
    moment = bitsandbytes_blockwise.dequantize(first, scales[0], values, 256, torch.float32)
    return torch.cat([parameter, moment])


_product = partial(Workload, in_half_types=True)
_TABLES = [(16,), (256,), (2,)]
SMALL = {
    "8-bit weights": _product(_int8, [(1, 144), (7,)]),
    "8-bit weights, three rows": forward(_int8, (3, 144), (7,)),
    "8-bit weights, large scales": forward(_int8_scaled_down, (33, 16)),
    "4-bit weights": _product(partial(_int4, 8), [(1, 256), (2, 8, 2)]),
    "4-bit weights, five rows": forward(partial(_int4, 2), (5, 160), (5, 8, 2)),
    "4-bit weights, many rows": forward(partial(_int4, 4), (33, 64), (1, 8, 2)),
    "4-bit table": _product(_table, [(1, 160), (7,), *_TABLES]),
    "4-bit table, two rows": forward(_table, (2, 128), (5,), *_TABLES),
    "4-bit table, odd depth": forward(_table, (2, 35), (6,), *_TABLES),
    "8-bit Adam": forward(_adam, (300,), (300,)),
}
