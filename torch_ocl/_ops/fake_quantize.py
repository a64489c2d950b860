"""Fake quantisation, for quantisation-aware training."""

import torch
from torch import Tensor

from ._engines import check, widened


def _rounded(
    x: Tensor, scale: Tensor, zero: Tensor | int, low: int, high: int
) -> tuple[Tensor, Tensor]:
    """The values that the integers stand for, and where none was clamped."""
    check(low <= high, "`quant_min` should be less than or equal to `quant_max`.")
    levels = (widened(x) * scale.reciprocal()).round_().add_(zero).round_()
    kept = levels.clamp(low, high)
    return ((kept - zero) * scale).to(x.dtype), kept == levels


def fake_quantize_per_tensor_affine_cachemask(
    x: Tensor, scale: float, zero: int, low: int, high: int
) -> tuple[Tensor, Tensor]:
    check(low <= zero <= high, "`zero_point` must be between `quant_min` and `quant_max`.")
    return _rounded(x, x.new_full((), scale, dtype=torch.float32), zero, low, high)


def _fake_quantize_per_tensor_affine_cachemask_tensor_qparams(
    x: Tensor, scale: Tensor, zero: Tensor, enabled: Tensor, low: int, high: int
) -> tuple[Tensor, Tensor]:
    values, unclamped = _rounded(x, scale.reshape(()), zero.reshape(()), low, high)
    off = enabled.reshape(()) == 0
    return x.where(off, values), unclamped | off


def fake_quantize_per_channel_affine_cachemask(
    x: Tensor, scale: Tensor, zero: Tensor, axis: int, low: int, high: int
) -> tuple[Tensor, Tensor]:
    check(
        scale.shape == zero.shape == (x.size(axis),),
        "dimensions of scale and zero-point are not consistent with input tensor",
    )
    shape = (-1, *[1] * (x.dim() - 1 - axis % x.dim()))
    return _rounded(x, scale.view(shape), zero.view(shape), low, high)
