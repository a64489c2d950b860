"""Padding nested tensors, and the operators for which PyTorch's own function needs the CPU.

A strided nested tensor keeps its components' sizes, strides and offsets on the host. A jagged one
is a Python subclass, whose operators call ordinary ones and the two here that take its offsets.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ... import _C
from .._engines import check, launcher

aten = torch.ops.aten
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}


def _copier(
    name: str, padded: Tensor, width: int, padding: float | None, **macros: Any
) -> Callable[..., None]:
    """Copies into `padded` if there is a padding, and otherwise out of it."""
    rows, lanes = padded.numel() // max(width, 1), -(-width // 4)
    bits, items = _BITS[padded.itemsize], _C.to_int32(rows * lanes)
    filler = torch.full((1,), padding or 0, dtype=padded.dtype, device="cpu").view(torch.uint8)
    run = launcher("nested.cl", name, bits, items, PADS=padding is not None, **macros)
    layout = dict(rows=rows, width=width, lanes=lanes, filler=bytes(filler.tolist()))
    return partial(run, padded=padded, **layout)


def _copy_strided(padded: Tensor, x: Tensor, padding: float | None) -> None:
    sizes, strides = x._nested_tensor_size(), x._nested_tensor_strides()
    shape = list(padded.shape[1:])
    if not shape:  # the components are single numbers
        shape, sizes = [1], sizes.new_ones(len(sizes), 1)
        strides = sizes
    lines = torch.cat([x._nested_tensor_storage_offsets()[:, None], sizes, strides], 1)
    table = torch.cat([lines.new_tensor([[0, *shape, *shape]]), lines])
    table = table.to(padded.device, non_blocking=True)
    copy = _copier("copy_strided", padded, shape[-1], padding, RANK=len(shape))
    copy(packed=x.values(), table=table)


def padded_shape(sizes: Tensor) -> list[int]:
    return [len(sizes), *sizes.amax(0).tolist()]


def from_buffer(values: Tensor, sizes: Tensor) -> Tensor:
    """A nested tensor whose components follow each other in `values`."""
    layout = torch._nested_compute_contiguous_strides_offsets(sizes)
    return torch._nested_view_from_buffer(values.reshape(-1), sizes, *layout)


def rows_of(x: Tensor, shape: Sequence[int]) -> Tensor:
    """The elements of a nested tensor whose components all end in this shape, as rows of it."""
    sizes = x._nested_tensor_size()
    check(
        0 < len(shape) < x.dim() and (sizes[:, -len(shape) :] == sizes.new_tensor(shape)).all(),
        f"Expected the components of the nested tensor to end in the shape {list(shape)}, which "
        f"must not extend into irregular dimensions, but their shapes are {sizes.tolist()}",
    )
    x = x.contiguous()
    rows = int(sizes[:, : -len(shape)].prod(1).sum())
    return (
        x.values()
        .narrow(0, int(x._nested_tensor_storage_offsets()[0]), x.numel())
        .view(rows, *shape)
    )


def pad(x: Tensor, padding: float = 0, shape: Sequence[int] | None = None) -> Tensor:
    if not x.size(0):
        return x.values().new_empty(0)
    least = padded_shape(x._nested_tensor_size())
    shape = least if shape is None else shape
    check(
        len(shape) == len(least),
        "Length of output_size does not match NestedTensor dims. Broadcasting is not supported.",
    )
    check(
        all(given >= size for given, size in zip(shape, least, strict=True)),
        "Value in output_size is less than NestedTensor padded size. Truncation is not supported.",
    )
    padded = x.values().new_empty(shape)
    _copy_strided(padded, x, padding)
    return padded


to_padded_tensor = pad


def unpad(padded: Tensor, sizes: Tensor) -> Tensor:
    x = from_buffer(padded.new_empty(int(sizes.prod(1).sum())), sizes)
    _copy_strided(padded.contiguous(), x, None)
    return x


def _nested_from_padded(padded: Tensor, sizes: Tensor, merges_heads: bool) -> Tensor:
    padded = padded.permute(0, 2, 1, 3).flatten(2) if merges_heads else padded
    sizes = sizes.to("cpu", torch.long).contiguous()
    if not sizes.dim() or not len(sizes):
        return torch._nested_tensor_from_tensor_list([], padded.dtype, None, padded.device)
    check(
        sizes.shape == (len(padded), padded.dim() - 1)
        and ((sizes >= 0) & (sizes <= sizes.new_tensor(padded.shape[1:]))).all(),
        f"A padded tensor of shape {list(padded.shape)} does not hold components of the shapes "
        f"{sizes.tolist()}",
    )
    return unpad(padded, sizes)


def native_layer_norm(x: Tensor, shape: list[int], *rest: Any) -> tuple[Tensor, ...]:
    check(x.is_nested, "layer_norm: the weight and the bias cannot be nested")
    out, mean, rstd = torch.native_layer_norm(rows_of(x, shape), shape, *rest)
    return from_buffer(out, x._nested_tensor_size()), mean.flatten(), rstd.flatten()


def native_layer_norm_backward(
    grad: Tensor, x: Tensor, shape: list[int], *rest: Any
) -> tuple[Tensor | None, ...]:
    rows = rows_of(grad, shape), rows_of(x, shape)
    grad_x, *others = aten.native_layer_norm_backward(*rows, shape, *rest)
    return None if grad_x is None else from_buffer(grad_x, x._nested_tensor_size()), *others


def _only(offsets: list[Tensor]) -> Tensor:
    check(len(offsets) == 1, f"Only one jagged dimension is supported, not {len(offsets)}")
    check(
        offsets[0].dim() == 1 and len(offsets[0]) and not offsets[0].is_floating_point(),
        f"Expected 1D offsets of integers, not {offsets[0].dtype} of {list(offsets[0].shape)}",
    )
    return offsets[0].long().contiguous()


def _copy_jagged(padded: Tensor, values: Tensor, offsets: Tensor, padding: float | None) -> None:
    message = _C.fault_code("The offsets of a jagged tensor must rise, and stay within its values")
    inner = math.prod(values.shape[1:])
    copy = _copier("copy_jagged", padded, padded.size(1) * inner, padding)
    copy(packed=values, offsets=offsets, inner=inner, total=len(values), message=message)


def _jagged_to_padded_dense_forward(
    values: Tensor, offsets: list[Tensor], lengths: list[int], padding: float
) -> Tensor:
    """Longer components are cut short."""
    starts = _only(offsets)
    check(len(lengths) == 1, f"Expected one length for the jagged dimension, not {lengths}")
    padded = values.new_empty(len(starts) - 1, *lengths, *values.shape[1:])
    _copy_jagged(padded, values.contiguous(), starts, padding)
    return padded


def _padded_dense_to_jagged_forward(
    padded: Tensor, offsets: list[Tensor], total: int | None
) -> Tensor:
    """What the padded tensor is too short for is zero."""
    starts = _only(offsets)
    check(
        padded.dim() > 1 and len(padded) == len(starts) - 1,
        f"A padded tensor of shape {list(padded.shape)} does not fit {len(starts)} offsets",
    )
    values = padded.new_zeros(int(starts[-1]) if total is None else total, *padded.shape[2:])
    _copy_jagged(padded.contiguous(), values, starts, None)
    return values
