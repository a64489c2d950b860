"""Unpooling, and the out= forms that PyTorch gives no kernel of their own."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._engines import check

Sizes = Sequence[int]

adaptive_avg_pool2d = torch._adaptive_avg_pool2d
adaptive_avg_pool3d = torch._adaptive_avg_pool3d
adaptive_avg_pool3d_backward = torch.ops.aten._adaptive_avg_pool3d_backward


def _unpool(x: Tensor, indices: Tensor, sizes: Sizes, dims: int) -> Tensor:
    check(
        indices.dtype == torch.long,
        f"elements in indices should be type int64 but got: {indices.dtype}",
    )
    check(
        len(sizes) == dims,
        f"There should be exactly {dims} elements in output_size, but got {len(sizes)}",
    )
    check(
        x.dim() - dims in (1, 2),
        f"Input to max_unpooling{dims}d should be a {dims + 1}d or {dims + 2}d Tensor",
    )
    check(
        x.shape == indices.shape,
        f"Expected shape of indices to be same as that of the input tensor ({list(x.shape)}) but "
        f"got indices tensor with shape: {list(indices.shape)}",
    )
    check(
        0 not in x.shape[1:],
        f"max_unpooling{dims}d: Expected non-zero size for non-batch dimensions",
    )
    out = x.new_zeros(*x.shape[:-dims], *sizes)
    out.flatten(-dims).scatter_(-1, indices.flatten(-dims), x.flatten(-dims))
    return out


def max_unpool2d(x: Tensor, indices: Tensor, sizes: Sizes) -> Tensor:
    return _unpool(x, indices, sizes, 2)


def max_unpool3d(
    x: Tensor, indices: Tensor, sizes: Sizes, stride: Sizes, _padding: Sizes
) -> Tensor:
    check(min(stride) > 0, f"strides should be greater than zero, but got stride: {list(stride)}")
    return _unpool(x, indices, sizes, 3)
