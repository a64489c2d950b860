"""The copies that nn.DataParallel needs, which PyTorch builds only for CUDA."""

import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from . import _C, shim
from ._ocl import comm


def _real(tensor: Tensor) -> Tensor:
    """PyTorch views the results as complex again."""
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _scatter(
    tensor: Tensor, devices: Sequence[int], sizes: Sequence[int] | None, dim: int, _streams: object
) -> list[Tensor]:
    return [_real(part) for part in comm.scatter(tensor, devices, sizes or None, dim)]


def _gather(tensors: Sequence[Tensor], dim: int, destination: int) -> Tensor:
    return _real(comm.gather(tensors, dim, destination))


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return list(comm.broadcast(tensor, devices))


def _broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[int], _buffer_size: int
) -> list[list[Tensor]]:
    copies = [comm.broadcast(tensor, devices) for tensor in tensors]
    return [[_real(each[place]) for each in copies] for place in range(len(devices))]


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
