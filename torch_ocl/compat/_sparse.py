"""Modules with sparse parameters."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor, nn

from ._patch import patch

LAYOUTS = torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc


def _is_sparse_parameter(tensor: Tensor | None) -> bool:
    return type(tensor) is nn.Parameter and tensor.layout in LAYOUTS


def _in_place(convert: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    result = convert(tensor)
    devices = tensor.device.type, result.device.type
    if result is tensor or not _is_sparse_parameter(tensor) or "ocl" not in devices:
        return result
    replacement = nn.Parameter(result, requires_grad=tensor.grad is not None)
    if tensor.grad is not None:  # it may be dense, and only autograd can then assign it
        replacement.backward(convert(tensor.grad))
    # torch.utils.swap_tensors fails on a sparse tensor while a loss still refers to it.
    torch._C._swap_tensor_impl(tensor, replacement.requires_grad_(tensor.requires_grad))
    return tensor


@patch("torch.nn:Module._apply")
def _swap_sparse_parameters(original: Callable[..., Any]) -> Callable[..., Any]:
    """`Module.to` would replace a COO parameter, which its optimizer would then miss, and would
    leave a compressed one's indices and values behind.
    """

    @wraps(original)
    def apply(self: nn.Module, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        has_sparse = any(map(_is_sparse_parameter, self._parameters.values()))
        return original(self, partial(_in_place, fn) if has_sparse else fn, recurse)

    return apply
