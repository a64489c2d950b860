"""bitsandbytes' operators for quantised weights and optimizers."""

import functools
import importlib
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from ... import _C
from .._engines import check
from . import bitsandbytes_blockwise

dequantize_blockwise = bitsandbytes_blockwise.dequantize
gemv_4bit = torch.ops.ocl._linear_4bit.default


@functools.cache
def _values(quant_type: str, device: torch.device) -> Tensor:
    return importlib.import_module("bitsandbytes.functional").get_4bit_type(quant_type, device)


def gemm_4bit(
    x: Tensor,
    levels: Tensor,
    shape: list[int],
    absmax: Tensor,
    block: int,
    quant_type: str,
    *bias_and_nesting: Tensor | None,
) -> Tensor:
    values = _values(quant_type, x.device)
    linear = torch.ops.ocl._linear_4bit.default
    return linear(x, levels, shape, absmax, values, block, *bias_and_nesting)


def dequantize_4bit(
    levels: Tensor,
    absmax: Tensor,
    block: int,
    quant_type: str,
    shape: list[int],
    dtype: torch.dtype,
) -> Tensor:
    values = _values(quant_type, levels.device)
    return torch.ops.ocl._dequantize_4bit.default(levels, shape, absmax, values, block, dtype)


def int8_scaled_mm(
    x: Tensor,
    weight: Tensor,
    row_stats: Tensor,
    column_stats: Tensor,
    bias: Tensor | None,
    dtype: torch.dtype | None,
) -> Tensor:
    """The portable kernel converts the whole weight to float32 at each call."""
    rows = x.new_empty(row_stats.numel(), x.size(-1), dtype=dtype or torch.float16)
    torch.mul(x.reshape(rows.shape), row_stats.reshape(-1, 1) / 127, out=rows)
    out = torch._weight_int8pack_mm(rows, weight, column_stats.reshape(-1) / 127)
    return (out if bias is None else out.add_(bias)).view(*x.shape[:-1], len(weight))


def into_last(op: OpOverload, *arguments: Any) -> None:
    result, out = op.overloadpacket.default(*arguments[:-1]), arguments[-1]
    check(
        (out.shape, out.dtype) == (result.shape, result.dtype),
        f"bitsandbytes: expected out of the shape {list(result.shape)} in {result.dtype}, but "
        f"got {list(out.shape)} in {out.dtype}",
    )
    out.copy_(result)


def update(op: OpOverload, *arguments: Any) -> None:
    """Serves both the 32-bit optimizers and the 8-bit ones."""
    given = {a.name: value for a, value in zip(op._schema.arguments, arguments, strict=True)}
    if given.get("max_unorm", 0) > 0:  # the library's portable kernel takes over, on the device
        raise _C.UnsupportedError("needs the norm of the whole step first, for LAMB and LARS")
    pairs = ("state", "absmax", "qmap") if "qmap1" in given else ("state",)
    bitsandbytes_blockwise.update(
        *arguments[:3],
        *((given[f"{name}1"], given[f"{name}2"]) for name in pairs),
        betas=(given["beta1"], given["beta2"], given["beta3"]),
        gradient_scale=given["gnorm_scale"],
        **{n: given[n] for n in ("alpha", "eps", "step", "lr", "weight_decay", "skip_zeros")},
    )
