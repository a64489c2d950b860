"""Collectives among one process's devices. Any thread may call them.

Each is ordered with the current streams of the devices that it touches, and has a gradient. A copy
that is already on its device is the tensor itself.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._devices import Device, device_count, index_of

__all__ = ["all_gather", "broadcast", "gather", "reduce_add", "scatter"]


def _index(device: Device) -> int:
    """The operators take a negative index for the CPU."""
    is_cpu = device == -1 or (isinstance(device, str | torch.device) and str(device) == "cpu")
    return -1 if is_cpu else index_of(device)


def _indices(devices: Sequence[Device] | None) -> list[int]:
    return [_index(device) for device in (range(device_count()) if devices is None else devices)]


def broadcast(tensor: Tensor, devices: Sequence[Device] | None = None) -> tuple[Tensor, ...]:
    """A copy on each of the devices, by default all."""
    return tuple(torch.ops.ocl.broadcast(tensor, _indices(devices)))


def scatter(
    tensor: Tensor,
    devices: Sequence[Device] | None = None,
    chunk_sizes: Sequence[int] | None = None,
    dim: int = 0,
) -> tuple[Tensor, ...]:
    """A part on each of the devices, cut as `chunk` does unless the sizes are given."""
    return tuple(torch.ops.ocl.scatter(tensor, _indices(devices), chunk_sizes, dim))


def gather(tensors: Sequence[Tensor], dim: int = 0, destination: Device = None) -> Tensor:
    """The tensors concatenated on one device, by default the current one, or on "cpu"."""
    return torch.ops.ocl.gather(list(tensors), dim, _index(destination))


def all_gather(tensors: Sequence[Tensor], dim: int = 0) -> tuple[Tensor, ...]:
    """The tensors concatenated, on the device of each."""
    return tuple(torch.ops.ocl.all_gather(list(tensors), dim))


def reduce_add(inputs: Sequence[Tensor], destination: Device = None) -> Tensor:
    """Their sum, in the list's order, on one device, by default the current one."""
    return torch.ops.ocl.reduce_add(list(inputs), _index(destination))
