"""The cases of torchvision's operators, which run without torchvision.

The device calls the functions that serve those operators. The CPU reaches the same results through
PyTorch's own sampling and pooling. The functions are imported late, as that loads the backend.
"""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ..workload import Workload, forward

# An image, x1, y1, x2 and y2, in images of 7 by 19 pixels.
_REGIONS = [[1, 1, 0, 17, 5], [0, 3, 2, 6, 5], [1, 9, 1, 12, 4]]
_BINS = 2


def _flat(*tensors: Tensor) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def _with_gradients(
    on_cpu: Callable[..., Tensor], on_device: Callable[..., Tensor], *shapes: tuple[int, ...]
) -> Workload:
    """The first shape is the result's. `on_device` takes its gradient before the inputs."""

    def run(grad: Tensor, *inputs: Tensor) -> Tensor:
        if not grad.is_cpu:
            return on_device(grad, *inputs)
        out = on_cpu(*(x.requires_grad_() for x in inputs))
        return _flat(out, *torch.autograd.grad(out, inputs, grad))

    return forward(run, *shapes)


def _sampled(images: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """At places in pixels."""
    grid = torch.stack([x / (images.size(3) - 1), y / (images.size(2) - 1)], -1)
    return F.grid_sample(images, 2 * grid - 1, align_corners=True)


def _aligned(image: Tensor, left: int, top: int, right: int, bottom: int) -> Tensor:
    steps = (torch.arange(2 * _BINS) + 0.5) / (2 * _BINS)
    y, x = torch.meshgrid(
        top + steps * (bottom - top), left + steps * (right - left), indexing="ij"
    )
    return F.avg_pool2d(_sampled(image[None], y[None], x[None])[0], 2)


def _largest(image: Tensor, left: int, top: int, right: int, bottom: int) -> Tensor:
    return F.adaptive_max_pool2d(image[:, top : bottom + 1, left : right + 1], _BINS)


def _sensitive_mean(image: Tensor, left: int, top: int, right: int, bottom: int) -> Tensor:
    means = F.adaptive_avg_pool2d(image[:, top:bottom, left:right], _BINS)
    return means.view(-1, _BINS**2, _BINS**2).diagonal(0, 1, 2).reshape(-1, _BINS, _BINS)


def _each_region(pool: Callable[..., Tensor], x: Tensor) -> Tensor:
    return torch.stack([pool(x[image], *corners) for image, *corners in _REGIONS])


def _roi_align(grad: Tensor, x: Tensor) -> Tensor:
    from torch_ocl._ops.libraries.vision import regions

    common = x.new_tensor(_REGIONS), 1.0, _BINS, _BINS
    batch, channels, height, width = x.shape
    grad_x = regions._roi_align_backward(grad, *common, batch, channels, height, width, 2, False)
    return _flat(regions.roi_align(x, *common, 2, False), grad_x)


def _pooled(name: str, grad: Tensor, x: Tensor) -> Tensor:
    from torch_ocl._ops.libraries.vision import regions

    pool, back = getattr(regions, name), getattr(regions, f"_{name}_backward")
    rois = x.new_tensor(_REGIONS)
    out, sources = pool(x, rois, 1.0, _BINS, _BINS)
    return _flat(out, back(grad, rois, sources, 1.0, _BINS, _BINS, *x.shape))


def _deformed_on_cpu(
    x: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor
) -> Tensor:
    rows, columns = torch.arange(offset.size(2))[:, None], torch.arange(offset.size(3))
    taps = [
        _sampled(x, rows + i + offset[:, 2 * tap], columns + j + offset[:, 2 * tap + 1])
        for tap, (i, j) in enumerate([(0, 0), (0, 1), (1, 0), (1, 1)])
    ]
    samples = torch.stack(taps, 2) * mask[:, None]
    return F.conv2d(samples.flatten(1, 2), weight.flatten(1)[..., None, None], bias)


def _deformed(grad: Tensor, *inputs: Tensor) -> Tensor:
    from torch_ocl._ops.libraries.vision import deform

    x, weight, offset, mask, bias = inputs
    arguments = x, weight, offset, mask, bias, 1, 1, 0, 0, 1, 1, 1, 1, True
    return _flat(
        deform.deform_conv2d(*arguments), *deform._deform_conv2d_backward(grad, *arguments)
    )


def _upright_iou(corners: Tensor) -> Tensor:
    low, high = corners.chunk(2, 1)
    shared = (high.minimum(high[:, None]) - low.maximum(low[:, None])).relu().prod(2)
    areas = (high - low).prod(1)
    return shared / (areas + areas[:, None] - shared)


def _suppressed(places: Tensor, scores: Tensor) -> Tensor:
    from torch_ocl._ops.libraries.vision import boxes

    corners = torch.cat([places, places + 1], 1)
    if not scores.is_cpu:
        return boxes.nms(corners, scores, 0.3, stripe=64)
    overlaps, kept = _upright_iou(corners) > 0.3, list[int]()
    for box in scores.argsort(descending=True).tolist():
        if not overlaps[box, kept].any():
            kept.append(box)
    return torch.tensor(kept)


def _rotated_iou(centres: Tensor, sizes: Tensor) -> Tensor:
    """Turning the whole picture by 30 degrees changes no overlap."""
    from torch_ocl._ops.libraries.vision import boxes

    sizes = sizes.abs() + 1
    if centres.is_cpu:
        return _upright_iou(torch.cat([centres - sizes / 2, centres + sizes / 2], 1))
    centres = centres @ centres.new_tensor([[3**0.5 / 2, -0.5], [0.5, 3**0.5 / 2]])
    turned = F.pad(torch.cat([centres, sizes], 1), (0, 1), value=30)
    return boxes.box_iou_rotated(turned, turned)


SMALL = {
    "box suppression": forward(_suppressed, (70, 2), (70,)),
    "rotated boxes": forward(_rotated_iou, (5, 2), (5, 2)),
    "region alignment": _with_gradients(
        partial(_each_region, _aligned), _roi_align, (3, 5, 2, 2), (2, 5, 7, 19)
    ),
    "region pooling": _with_gradients(
        partial(_each_region, _largest),
        partial(_pooled, "roi_pool"),
        (3, 2, 2, 2),
        (2, 2, 7, 19),
    ),
    "position-sensitive pooling": _with_gradients(
        partial(_each_region, _sensitive_mean),
        partial(_pooled, "ps_roi_pool"),
        (3, 1, 2, 2),
        (2, 4, 7, 19),
    ),
    "deformable convolution": _with_gradients(
        _deformed_on_cpu,
        _deformed,
        *[(1, 2, 2, 3), (1, 5, 3, 4), (2, 5, 2, 2), (1, 8, 2, 3), (1, 4, 2, 3), (2,)],
    ),
}
