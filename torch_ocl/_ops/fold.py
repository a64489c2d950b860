"""Taking sliding windows of a tensor, and adding them up again."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _C
from ._engines import check, launch

Sizes = Sequence[int]


def _check_pairs(**pairs: Sizes) -> None:
    for name, pair in pairs.items():
        check(len(pair) == 2, f"It is expected {name} equals to 2, but got size {len(pair)}")


def _windows(padded: Tensor, size: Sizes, dilation: Sizes, stride: Sizes) -> Tensor:
    """A view [..., window height, window width, rows, columns]."""
    height, width = (d * (k - 1) + 1 for k, d in zip(size, dilation, strict=True))
    spans = padded.unfold(-2, height, stride[0]).unfold(-2, width, stride[1])
    return spans[..., :: dilation[0], :: dilation[1]].movedim((-4, -3), (-2, -1))


def im2col(x: Tensor, size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> Tensor:
    _check_pairs(kernel_size=size, dilation=dilation, padding=padding, stride=stride)
    _C.check_im2col(x, size, dilation, padding, stride)
    padded = torch.constant_pad_nd(x, [padding[1]] * 2 + [padding[0]] * 2)
    return _windows(padded, size, dilation, stride).contiguous().flatten(-2).flatten(-4, -2)


def _fold(name: str, out: Tensor, windows: Tensor, *layout: bytes) -> Tensor:
    _C.extent(out.numel())
    arguments = out, windows.contiguous(), *layout, out.numel()
    launch("fold.cl", name, out.dtype, out.numel(), *arguments, loads=windows.numel())
    return out


def col2im(
    x: Tensor, image: Sizes, size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> Tensor:
    _check_pairs(output_size=image, kernel_size=size)
    _check_pairs(dilation=dilation, padding=padding, stride=stride)
    _C.check_col2im(x, image, size, dilation, padding, stride)
    sides = zip(image, stride, size, dilation, padding, strict=True)
    axes = [
        _C.fold_axis(n, s, k, d, p, (n + 2 * p - d * (k - 1) - 1) // s + 1)
        for n, s, k, d, p in sides
    ]
    out = x.new_empty(*x.shape[:-2], x.size(-2) // math.prod(size), *image)
    if _C.on_cpu_schedule() and stride[1] == 1 and x.is_floating_point() and out.numel():
        rows = out.numel() // image[1]
        _C.extent(rows)
        arguments = out, x.contiguous(), *axes, rows
        launch("fold.cl", "fold_rows", x.dtype, rows, *arguments, cpu_vectors=True)
        return out
    return _fold("fold_image", out, x, *axes)


def unfold_backward(grad: Tensor, shape: Sizes, dim: int, size: int, step: int) -> Tensor:
    if not shape:
        return grad.sum(dtype=grad.dtype)
    dim %= len(shape)
    out = grad.new_empty(shape)
    wanted = out.unfold(dim, size, step).shape
    check(
        grad.shape == wanted,
        f"unfold_backward: expected a gradient of shape {list(wanted)}, but got {list(grad.shape)}",
    )
    axis = _C.fold_axis(shape[dim], min(step, shape[dim] + 1), size, 1, 0, wanted[dim])
    return _fold("fold_line", out, grad, axis, _C.extent(math.prod(shape[dim + 1 :])))
