"""Registers kernels and autocast rules for torchvision's operators, once a program imports it.

Each function has its operator's name and arguments. torchvision's own autograd formulas call the
backward operators.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .. import _C
from .._imports import when_imported
from . import boxes, deform, regions

_LIBRARY = torch.library.Library("torchvision", "IMPL")
_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.PrivateUse1)
_AUTOCAST = torch._C.DispatchKeySet(torch._C._dispatch_key_parse("AutocastPrivateUse1"))
# Autocast computes these in float32, as it does on CUDA.
_IN_FLOAT32: list[Callable[..., Any]] = [
    boxes.nms,
    deform.deform_conv2d,
    regions.ps_roi_align,
    regions.ps_roi_pool,
    regions.roi_align,
    regions.roi_pool,
]
_OTHERS: list[Callable[..., Any]] = [
    boxes.box_iou_rotated,
    deform._deform_conv2d_backward,
    regions._ps_roi_align_backward,
    regions._ps_roi_pool_backward,
    regions._roi_align_backward,
    regions._roi_pool_backward,
]


def _guarded(op: torch._ops.OpOverload, function: Callable[..., Any]) -> Callable[..., Any]:
    names = [argument.name for argument in op._schema.arguments]
    fallback = torch.library.get_kernel(op, "PrivateUse1")

    def run(*args: Any) -> Any:
        steps = lambda: function(*args), lambda: fallback.call_boxed(_KEYS, *args)
        return _C.guarded(function.__name__, names, list(args), *steps)

    return run


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.float() if is_eligible else tensor


def _autocast(op: torch._ops.OpOverload) -> Callable[..., Any]:
    """Floating-point results return to the first argument's dtype."""

    def run(*args: Any) -> Any:
        def restored(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.to(args[0].dtype) if tensor.is_floating_point() else tensor

        with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
            results = op(*tree_map_only(torch.Tensor, _widened, args))
            return tree_map_only(torch.Tensor, restored, results)

    return run


def _register(_extension: ModuleType) -> None:
    for function in _IN_FLOAT32 + _OTHERS:
        # An older release has fewer operators, and one built for another torch has none.
        if packet := getattr(torch.ops.torchvision, function.__name__, None):
            _LIBRARY.impl(packet.default, _guarded(packet.default, function), "PrivateUse1")
            if function in _IN_FLOAT32:
                _LIBRARY.impl(packet.default, _autocast(packet.default), "AutocastPrivateUse1")


when_imported("torchvision.extension", _register)
