"""`torch.cuda.cudart()`, whose functions answer with a status and never raise."""

import enum
from types import SimpleNamespace

import torch

from ... import _ocl
from .patches import Patches


class Status(enum.IntEnum):
    """The values of `cudaError_t`."""

    success = 0
    host_memory_not_registered = 713
    not_supported = 801


_MEANINGS = {
    Status.success: "no error",
    Status.host_memory_not_registered: "this host memory was never registered",
    Status.not_supported: "OpenCL cannot pin memory in place; use Tensor.pin_memory()",
}
_RUNTIME = SimpleNamespace(
    cudaError=Status,
    cudaGetErrorString=_MEANINGS.__getitem__,
    cudaHostRegister=lambda _address, _size, _flags: Status.not_supported,
    cudaHostUnregister=lambda _address: Status.host_memory_not_registered,
    cudaMemGetInfo=_ocl.mem_get_info,
    # These only tell an attached NVIDIA profiler when to record.
    cudaProfilerStart=lambda: Status.success,
    cudaProfilerStop=lambda: Status.success,
)


def install(patches: Patches) -> None:
    patches.set(torch.cuda, "_cudart", _RUNTIME)
    patches.set(torch.cuda, "cudart", lambda: _RUNTIME)
