"""Deformable convolution: the samples of a block of the result become a matrix, which the product
engine multiplies by the weights. kernels/vision/deform.cl describes the layouts.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from .... import _C
from ..._engines import check, launcher, math_type, need_room, widened
from .checks import check_dtypes, check_shape

_OP = "deform_conv2d"
# The most that a block has. The second bounds a pixel's work if every sample lands on it.
_MOST_VALUES, _MOST_TAPS = 1 << 25, 1 << 20
_launcher = partial(launcher, "vision/deform.cl")
# Some images, all channels, and some rows.
_Block = tuple[slice, slice, slice]


class _Convolution:
    def __init__(
        self, x: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *numbers: int
    ) -> None:
        self.stride, self.padding, self.dilation = numbers[:2], numbers[2:4], numbers[4:6]
        self.groups, self.offset_groups, has_mask = numbers[6:]
        self.offset, self.mask = offset, mask if has_mask else None
        check_shape(_OP, "input", x, "N", "C", "H", "W")
        check_shape(_OP, "weight", weight, "O", "C / groups", "H", "W")
        given = {"input": x, "weight": weight, "offset": offset, "bias": bias}
        self.dtype = check_dtypes(_OP, **given, **({"mask": mask} if has_mask else {}))
        self.batch, self.channels, self.height, self.width = x.shape
        self.filter, self.taps = weight.shape[2:], weight.size(2) * weight.size(3)
        self._check_numbers(weight)
        axes = zip(x.shape[2:], self.filter, self.stride, self.padding, self.dilation, strict=True)
        self.rows, self.columns = ((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes)
        size = self.rows, self.columns
        check(min(size) > 0, f"{_OP}: Calculated output size too small: {size}")
        check_shape(_OP, "offset", offset, self.batch, 2 * self.offset_groups * self.taps, *size)
        if has_mask:
            check_shape(_OP, "mask", mask, self.batch, self.offset_groups * self.taps, *size)
        check_shape(_OP, "bias", bias, len(weight))
        self.shape = self.batch, len(weight), *size
        self.is_empty = not x.numel() or not weight.numel()
        self.shared, self.grouped = self.channels // self.offset_groups, weight.size(1)
        self.together = 4 if self.shared > 2 else 1  # the channels of a work-item
        self.lanes = -(-self.shared // self.together)
        self.image = x.movedim(1, -1).contiguous()
        self.matrices = weight.movedim(1, -1).flatten(1).unflatten(0, (self.groups, -1))

    def _check_numbers(self, weight: Tensor) -> None:
        for name, numbers, least in (
            ("the filter's size", tuple(self.filter), 1),
            ("stride", self.stride, 1),
            ("padding", self.padding, 0),
            ("dilation", self.dilation, 1),
            ("the numbers of groups", (self.groups, self.offset_groups), 1),
        ):
            check(min(numbers) >= least, f"{_OP}: {name} must be at least {least}, not {numbers}")
        check(
            weight.size(1) * self.groups == self.channels and len(weight) % self.groups == 0,
            f"{_OP}: a weight of shape {list(weight.shape)} does not cut {self.channels} input "
            "channels and its own output channels into the same number of groups",
        )
        check(
            self.channels % self.offset_groups == 0,
            f"{_OP}: {self.offset_groups} groups of offsets do not divide {self.channels} channels",
        )

    def blocks(self) -> Iterator[_Block]:
        """Whole images if one fits, and otherwise rows of one."""
        if self.is_empty:
            return
        area = _C.to_int32((self.height + 1) * (self.width + 1) * self.channels)
        _C.to_int32(max(self.height, self.width) + 2 * max(self.padding))
        row = self.columns * self.taps
        rows = max(1, min(_MOST_VALUES // self.channels, _MOST_TAPS) // row)
        images = max(1, min(rows // self.rows, _MOST_VALUES // area))
        need_room(_C.to_int32(min(rows, self.batch * self.rows) * row * self.channels), self.dtype)
        for image in range(0, self.batch, images):
            for top in range(0, self.rows, rows):
                yield slice(image, image + images), slice(None), slice(top, top + rows)

    def geometry(self, block: _Block) -> tuple[int, dict[str, object]]:
        """The number of a block's samples, and the arguments of a kernel that locates them."""
        offsets = self.offset[block].contiguous()
        masks = None if self.mask is None else self.mask[block].contiguous()
        samples = offsets.numel() // 2
        origin = block[2].start * self.stride[0] - self.padding[0], -self.padding[1]
        image = dict(height=self.height, width=self.width, origin=origin, out=offsets.shape[2:])
        window = dict(filter=self.filter, stride=self.stride, dilation=self.dilation)
        channels = dict(groups=self.offset_groups, shared=self.shared, grouped=self.grouped)
        deformation = dict(samples=samples, lanes=self.lanes, **image, **window, **channels)
        return samples, dict(
            offsets=offsets, masks=masks, d=deformation, image=self.image[block[0]]
        )

    def sampled(self, block: _Block) -> Tensor:
        """As [groups, places, taps * channels of a group]."""
        samples, geometry = self.geometry(block)
        places = samples // (self.taps * self.offset_groups)
        columns = self.image.new_empty(places, self.groups, self.taps * self.grouped)
        run = _launcher("sample_columns", self.dtype, samples * self.lanes, CHANNELS=self.together)
        run(**geometry, columns=columns)
        return columns.transpose(0, 1)

    def spread(
        self, block: _Block, columns: Tensor, grad_image: Tensor, *grad_samples: Tensor
    ) -> None:
        """From the gradient of a block's columns, adds to the image's, and fills in the offsets'
        and the mask's.
        """
        samples, geometry = self.geometry(block)
        wanted = [grad[block] for grad in grad_samples]
        found = [part.new_empty(part.shape) for part in wanted]
        cells, rows = columns.new_empty(2, samples, dtype=torch.int32)
        shares = columns.new_empty(samples, 4, dtype=grad_image.dtype)
        team = 1 if _C.on_cpu_schedule() else min(32, 1 << (self.lanes - 1).bit_length())
        grads = dict(grad_offsets=found[0], grad_masks=None if self.mask is None else found[1])
        lists = dict(columns=columns, rows=rows, shares=shares)
        run = _launcher("sample_gradients", self.dtype, samples * team, loads=5 * columns.numel())
        run(**geometry, **grads, **lists, members=team, cells=cells)
        torch._foreach_copy_(wanted, found)
        grad_image = grad_image[block[0]]
        images = len(grad_image)
        count = images * self.offset_groups * (self.height + 1) * (self.width + 1)
        cells, order = cells.sort(stable=True)
        every = torch.arange(count + 1, dtype=torch.int32, device=cells.device)
        starts = torch.searchsorted(cells, every, out_int32=True)
        items, loads = grad_image.numel() // self.shared * self.lanes, 4 * columns.numel()
        run = _launcher("gather_samples", self.dtype, items, loads=loads, CHANNELS=self.together)
        run(**lists, order=order, starts=starts, out=grad_image, images=images, d=geometry["d"])


def deform_conv2d(
    x: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *numbers: int
) -> Tensor:
    """The numbers are the stride, padding and dilation for each axis, the groups of weights and of
    offsets, and whether the mask is used.
    """
    convolution = _Convolution(x, weight, offset, mask, bias, *numbers)
    out = x.new_empty(convolution.shape)
    if convolution.is_empty:
        return out.copy_(bias[:, None, None])
    bias = bias.reshape(convolution.groups, -1, 1)
    for block in convolution.blocks():
        target = out[block].transpose(0, 1)
        product = torch.baddbmm(bias, convolution.matrices, convolution.sampled(block).mT)
        target.copy_(product.view(target.shape))
    return out


def _deform_conv2d_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    *numbers: int,
) -> tuple[Tensor, ...]:
    convolution = _Convolution(x, weight, offset, mask, bias, *numbers)
    check_shape(_OP, "grad", grad, *convolution.shape)
    wide, matrices = math_type(check_dtypes(_OP, grad=grad, input=x)), convolution.matrices
    need_room(x.numel(), wide)
    grad_image = x.new_zeros(convolution.image.shape, dtype=wide)
    grad_matrices = x.new_zeros(matrices.shape, dtype=wide)
    grad_offset, grad_mask = offset.new_zeros(offset.shape), mask.new_zeros(mask.shape)
    grad_samples = [grad_offset] if convolution.mask is None else [grad_offset, grad_mask]
    for block in convolution.blocks():
        incoming = grad[block].transpose(0, 1).reshape(*matrices.shape[:2], -1)
        columns = convolution.sampled(block)
        grad_matrices += widened(incoming @ columns)
        torch.bmm(incoming.mT, matrices, out=columns)
        convolution.spread(block, columns, grad_image, *grad_samples)
    grad_weight = grad_matrices.view(weight.movedim(1, -1).shape).movedim(-1, 1)
    return (
        x.new_empty(x.shape).copy_(grad_image.movedim(-1, 1)),
        weight.new_empty(weight.shape).copy_(grad_weight),
        grad_offset,
        grad_mask,
        grad.sum((0, 2, 3)),
    )
