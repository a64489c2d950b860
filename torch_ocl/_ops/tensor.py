"""Shapes that are given as tensors, which may be on the device."""

import torch
from torch import Tensor


def _reshape_from_tensor(x: Tensor, shape: Tensor) -> Tensor:
    """PyTorch's composition reads the shape on the host."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return torch.ops.aten._reshape_from_tensor.default._op_dk(key, x, shape.cpu())
