"""nn.DataParallel on the device."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._ocl import comm
from ._patch import patch
from ._usage import is_in_use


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


def _supply(ours: Callable[..., Any]) -> None:
    @patch(f"torch._C:{ours.__name__}", may_be_absent=True)
    def replace(original: Any) -> Any:
        """`nn.DataParallel` needs it, and PyTorch builds it only for CUDA."""
        return original if original and torch.cuda.device_count() else ours


for _function in (_scatter, _gather, _broadcast, _broadcast_coalesced):
    _supply(_function)


@patch("torch.nn.parallel.data_parallel:_get_available_device_type")
def _only_if_in_use(_original: object) -> Callable[[], str | None]:
    """`nn.DataParallel` would take the device even in a script that trains on the CPU."""

    def device_type() -> str | None:
        found = torch._utils._get_available_device_type()
        return None if found == "ocl" and not is_in_use() else found

    return device_type
