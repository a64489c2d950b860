"""Taking sliding windows of a tensor, and adding them up again."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _C
from ._engines import check, launcher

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


def _axis(size: int, stride: int, taps: int, dilation: int, padding: int) -> dict[str, int]:
    """A FoldAxis."""
    _C.to_int32(size + 2 * padding + stride)
    count = (size + 2 * padding - dilation * (taps - 1) - 1) // stride + 1
    return dict(
        size=size, stride=stride, taps=taps, dilation=dilation, padding=padding, windows=count
    )


def col2im(
    x: Tensor, image: Sizes, size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> Tensor:
    _check_pairs(output_size=image, kernel_size=size)
    _check_pairs(dilation=dilation, padding=padding, stride=stride)
    _C.check_col2im(x, image, size, dilation, padding, stride)
    down, across = map(_axis, image, stride, size, dilation, padding)
    out = x.new_empty(*x.shape[:-2], x.size(-2) // math.prod(size), *image)
    if _C.on_cpu_schedule() and stride[1] == 1 and x.is_floating_point() and out.numel():
        count = _C.to_int32(out.numel() // image[1])
        run = launcher("fold.cl", "fold_rows", x.dtype, count, vectors=True)
    else:
        count = _C.to_int32(out.numel())
        run = launcher("fold.cl", "fold_image", x.dtype, count, loads=x.numel())
    run(image=out, columns=x.contiguous(), down=down, across=across, count=count)
    return out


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
    axis = _axis(shape[dim], min(step, shape[dim] + 1), size, 1, 0)
    count, inner = _C.to_int32(out.numel()), math.prod(shape[dim + 1 :])
    run = launcher("fold.cl", "fold_line", out.dtype, count, loads=grad.numel())
    run(line=out, windows=grad.contiguous(), axis=axis, inner=inner, count=count)
    return out
