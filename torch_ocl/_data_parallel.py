"""The copies that nn.DataParallel needs, which PyTorch builds only for CUDA."""

import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from . import _C, shim


def _real(tensor: Tensor) -> Tensor:
    """PyTorch views the results as complex again."""
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _on(tensor: Tensor, index: int) -> Tensor:
    return tensor.to("cpu" if index < 0 else torch.device("ocl", index))


def _scatter(
    tensor: Tensor, devices: Sequence[int], sizes: Sequence[int] | None, dim: int, _streams: object
) -> list[Tensor]:
    parts = tensor.split_with_sizes(sizes, dim) if sizes else tensor.chunk(len(devices), dim)
    return [_real(_on(part, index)) for part, index in zip(parts, devices, strict=False)]


def _gather(tensors: Sequence[Tensor], dim: int, destination: int) -> Tensor:
    return _real(torch.cat([_on(tensor, destination) for tensor in tensors], dim))


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [_on(tensor, index) for index in devices]


def _broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[int], _buffer_size: int
) -> list[list[Tensor]]:
    return [[_real(_on(tensor, index)) for tensor in tensors] for index in devices]


def _device_type_if_in_use() -> str | None:
    """DataParallel takes any device that exists, even in a script that trains on the CPU."""
    found = torch._utils._get_available_device_type()
    return None if found == "ocl" and not (_C.started() or shim.is_enabled()) else found


def install() -> None:
    vars(sys.modules["torch.nn.parallel.data_parallel"])["_get_available_device_type"] = (
        _device_type_if_in_use
    )
    for function in (_scatter, _gather, _broadcast, _broadcast_coalesced):
        if not hasattr(torch._C, function.__name__) or not torch.cuda.device_count():
            setattr(torch._C, function.__name__, function)
