"""torchvision's operators. Its own autograd formulas call the backward ones."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .boxes import box_iou_rotated, nms  # noqa: F401
from .deform import _deform_conv2d_backward, deform_conv2d  # noqa: F401
from .regions import (  # noqa: F401
    _ps_roi_align_backward,
    _ps_roi_pool_backward,
    _roi_align_backward,
    _roi_pool_backward,
    ps_roi_align,
    ps_roi_pool,
    roi_align,
    roi_pool,
)

_AUTOCAST = torch._C.DispatchKeySet(torch._C._dispatch_key_parse("AutocastPrivateUse1"))


def in_float32(op: torch._ops.OpOverload, *args: Any) -> Any:
    """As CUDA's autocast does. Floating-point results return to the first argument's dtype."""

    def widened(x: Tensor) -> Tensor:
        return x.float() if x.is_floating_point() and x.dtype != torch.float64 else x

    def restored(x: Tensor) -> Tensor:
        return x.to(args[0].dtype) if x.is_floating_point() else x

    with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
        return tree_map_only(Tensor, restored, op(*tree_map_only(Tensor, widened, args)))


def _decode_jpeg(data: Tensor, mode: int, orient: bool) -> Tensor:
    return torch.ops.image.decode_jpeg(data, mode, orient)


def _encode_jpeg(image: Tensor, quality: int) -> Tensor:
    return torch.ops.image.encode_jpeg(image, quality)
