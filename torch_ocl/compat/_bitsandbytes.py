"""Our kernels for bitsandbytes' operators, which are registered when it is imported.

Its portable kernels serve the others, which quantise.
"""

import functools
import importlib
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from .._imports import when_imported
from .._ops import packed_blockwise
from .._ops._engines import check
from ._patch import patch

Kernel = Callable[..., Any]
_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.PrivateUse1)
_LIBRARY = torch.library.Library("bitsandbytes", "IMPL", "PrivateUse1")


@functools.cache
def _values(quant_type: str, device: torch.device) -> Tensor:
    return importlib.import_module("bitsandbytes.functional").get_4bit_type(quant_type, device)


def _gemm_4bit(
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


def _dequantize_4bit(
    levels: Tensor,
    absmax: Tensor,
    block: int,
    quant_type: str,
    shape: list[int],
    dtype: torch.dtype,
) -> Tensor:
    values = _values(quant_type, levels.device)
    return torch.ops.ocl._dequantize_4bit.default(levels, shape, absmax, values, block, dtype)


def _int8_scaled_mm(
    x: Tensor,
    weight: Tensor,
    row_stats: Tensor,
    column_stats: Tensor,
    bias: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The portable kernel converts the whole weight to float32 at each call."""
    rows = x.new_empty(row_stats.numel(), x.size(-1), dtype=dtype or torch.float16)
    torch.mul(x.reshape(rows.shape), row_stats.reshape(-1, 1) / 127, out=rows)
    out = torch._weight_int8pack_mm(rows, weight, column_stats.reshape(-1) / 127)
    return (out if bias is None else out.add_(bias)).view(*x.shape[:-1], len(weight))


def _with_out(kernel: Kernel) -> Kernel:
    def fill(*arguments: Any) -> None:
        result, out = kernel(*arguments[:-1]), arguments[-1]
        check(
            (out.shape, out.dtype) == (result.shape, result.dtype),
            f"bitsandbytes: expected out of the shape {list(result.shape)} in {result.dtype}, but "
            f"got {list(out.shape)} in {out.dtype}",
        )
        out.copy_(result)

    return fill


def _optimizer(op: torch._ops.OpOverload) -> Kernel:
    """Serves both the 32-bit operator and the 8-bit one."""
    names = [argument.name for argument in op._schema.arguments]
    portable = torch.library.get_kernel(op, "PrivateUse1") if "max_unorm" in names else None

    def update(*arguments: Any) -> None:
        given = dict(zip(names, arguments, strict=False))
        if portable and given["max_unorm"] > 0:  # LAMB and LARS need the whole step's norm first
            portable.call_boxed(_KEYS, *arguments)
            return
        pairs = ("state", "absmax", "qmap") if "qmap1" in given else ("state",)
        packed_blockwise.update(
            *arguments[:3],
            *((given[f"{name}1"], given[f"{name}2"]) for name in pairs),
            betas=(given["beta1"], given["beta2"], given["beta3"]),
            gradient_scale=given["gnorm_scale"],
            skip_zeros=given.get("skip_zeros", False),
            **{name: given[name] for name in ("alpha", "eps", "step", "lr", "weight_decay")},
        )

    return update


def _register(_: ModuleType) -> None:
    """A release of bitsandbytes may lack some of the operators."""
    theirs = torch.ops.bitsandbytes
    kernels: dict[str, Kernel] = {
        "gemm_4bit": _gemm_4bit,
        "gemv_4bit": torch.ops.ocl._linear_4bit.default.__call__,
        "dequantize_4bit": _dequantize_4bit,
        "dequantize_blockwise": packed_blockwise.dequantize,
        "int8_scaled_mm": _int8_scaled_mm,
    }
    for name in ("optimizer_update_32bit", "optimizer_update_8bit_blockwise"):
        if hasattr(theirs, name):
            kernels[name] = _optimizer(getattr(theirs, name).default)
    for name, kernel in kernels.items():
        if hasattr(theirs, name):
            torch.library.register_kernel(f"bitsandbytes::{name}", "ocl", kernel, lib=_LIBRARY)
            if "out" in getattr(theirs, name).overloads():
                filling = _with_out(kernel)
                torch.library.register_kernel(
                    f"bitsandbytes::{name}.out", "ocl", filling, lib=_LIBRARY
                )


# Not the package itself, which may be what imports torch, and has then defined nothing yet.
when_imported("bitsandbytes.backends.default.ops", _register)


@patch("bitsandbytes.optim.optimizer:Optimizer8bit.get_state_buffer", "bitsandbytes")
@patch("bitsandbytes.optim.ademamix:AdEMAMix._get_state_double_buffer", "bitsandbytes")
def _keep_states_on_the_device(allocate: Kernel) -> Kernel:
    """Under the shim, a paged optimizer would ask CUDA for memory that can move to the host."""

    def allocate_unpaged(self: Any, p: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.is_paged and p.device.type == "ocl":
            warnings.warn(
                "OpenCL has no paged memory, so this optimizer's states stay on the device.",
                stacklevel=1,
            )
            self.is_paged = False
        return allocate(self, p, *args, **kwargs)

    return allocate_unpaged
