"""Lets tensors print on a device without fp64, with no CPU fallback.

PyTorch's formatter works in float64, except on devices of its own that it knows to lack it.
"""

import torch
from torch import _tensor_str

from ._ocl import get_device_properties

_widened = _tensor_str.tensor_totype


def _widened_if_possible(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.device.type != "ocl" or get_device_properties(tensor.device).has_fp64:
        return _widened(tensor)
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def install() -> None:
    _tensor_str.tensor_totype = _widened_if_possible
