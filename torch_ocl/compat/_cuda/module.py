"""`torch.cuda`, in terms of `torch.ocl`."""

import contextlib
import re
import struct
import threading
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.autograd.profiler import record_function

from ... import _ocl
from ..._ocl._devices import Device, index_of
from .patches import Patches, calling_module, is_part_of_torch

# The first capability with bfloat16, which is what scripts test it for.
_CAPABILITY = (8, 0)
_OWN_NAMES = {
    "DeviceProperties",
    "comm",
    "fallback_counts",
    "kernel_cache_stats",
    "reset_fallback_counts",
}


class CudaProperties(_ocl.DeviceProperties):
    """It has CUDA's fields too. Those that OpenCL does not tell are zero."""

    major, minor = _CAPABILITY
    is_multi_gpu_board = regs_per_multiprocessor = memory_bus_width = memory_clock_rate = 0
    gcnArchName = property(lambda self: self.name)  # noqa: N815
    L2_cache_size = property(lambda self: self.cache_size)
    clock_rate = property(lambda self: 1000 * self.megahertz)
    shared_memory_per_block = property(lambda self: self.local_memory_size)
    shared_memory_per_block_optin = shared_memory_per_multiprocessor = shared_memory_per_block
    max_threads_per_block = property(lambda self: self.max_work_group_size)
    max_threads_per_multi_processor = max_threads_per_block
    pci_domain_id = property(lambda self: self._of_address(0))
    pci_bus_id = property(lambda self: self._of_address(1))
    pci_device_id = property(lambda self: self._of_address(2))

    def _of_address(self, part: int) -> int:
        return int(re.split("[:.]", self.pci_address or "0:0:0")[part], 16)

    @property
    def uuid(self) -> uuid.UUID:
        return uuid.uuid5(
            uuid.NAMESPACE_OID, f"{self.platform} {self.name} {self.pci_address}".strip()
        )


def get_device_properties(device: Device = None) -> CudaProperties:
    return CudaProperties(**vars(_ocl.get_device_properties(device)))


def get_device_capability(device: Device = None) -> tuple[int, int]:
    index_of(device)
    return _CAPABILITY


def is_available() -> bool:
    caller = calling_module()
    # The compiler calls it on behalf of the code that it traces.
    tracing = str(caller.get("__name__")).startswith("torch._dynamo.variables")
    return (tracing or not is_part_of_torch(caller)) and _ocl.is_available()


# What torch.compiler.assume_constant_result does, without its slow import.
vars(is_available)["_dynamo_marked_constant"] = True


def is_initialized() -> bool:
    return not is_part_of_torch(calling_module()) and _ocl.is_initialized()


def set_rng_state(new_state: torch.Tensor, device: Device = "ocl") -> None:
    """Also takes CUDA's state, a seed and an offset, from a checkpoint. Its numbers differ here."""
    if new_state.numel() == struct.calcsize("<QQ"):
        header = _ocl.get_rng_state(device)[: -new_state.numel()]
        new_state = torch.cat([header, new_state.cpu()])
    _ocl.set_rng_state(new_state, device)


def set_rng_state_all(new_states: Sequence[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def _refuse_real_cuda() -> None:
    raise RuntimeError(
        "This needs CUDA itself, and torch-ocl's shim runs the program on OpenCL. If it was given "
        'a torch.device("cuda") that was made before the shim was enabled, enable the shim sooner.'
    )


class StreamContext(contextlib.ExitStack):
    def __init__(self, stream: torch.Stream | None) -> None:
        super().__init__()
        self.stream = stream

    def __enter__(self) -> "StreamContext":
        self.enter_context(_ocl.stream(self.stream))
        return self


class _DefaultGenerators(Sequence[torch.Generator]):
    """Read late, so that enabling the shim starts no driver."""

    def __getitem__(self, index: Any) -> Any:
        return _ocl.default_generators[index]  # type: ignore[index]

    def __len__(self) -> int:
        return _ocl.device_count()


class _Ranges(threading.local):
    """NVTX's ranges, which show in torch.profiler."""

    def __init__(self) -> None:
        self.open: list[record_function] = []

    def push(self, message: str) -> int:
        self.open.append(_range_start(message))
        return len(self.open) - 1

    def pop(self) -> int:
        if not self.open:
            return -1
        _range_end(self.open.pop())
        return len(self.open)


def _range_start(message: str) -> record_function:
    return record_function(message).__enter__()


def _range_end(opened: record_function) -> None:
    opened.__exit__(None, None, None)


@contextlib.contextmanager
def _range(message: str, *args: object, **kwargs: object) -> Iterator[None]:
    with record_function(message.format(*args, **kwargs)):
        yield


def _nothing(*_args: object, **_kwargs: object) -> None:
    """For switches and hints that mean nothing to OpenCL."""


class CUDAGraph(_ocl.Graph):
    """What only CUDA needs is taken and ignored."""

    def __init__(self, keep_graph: bool = False, num_rng_states: int = 8) -> None:
        super().__init__()

    def instantiate(self) -> None:
        """Does nothing, as the first replay prepares the graph."""

    def enable_debug_mode(self) -> None:
        """Does nothing, as `debug_dump` always works."""

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Does nothing, as every generator that a capture uses advances at each replay."""


def install(patches: Patches) -> None:
    names: dict[str, object] = {n: getattr(_ocl, n) for n in _ocl.__all__ if n not in _OWN_NAMES}
    own = is_available, is_initialized, get_device_properties, get_device_capability
    names |= {f.__name__: f for f in (*own, set_rng_state, set_rng_state_all)}
    names |= {
        "StreamContext": StreamContext,
        "default_generators": _DefaultGenerators(),
        "memory_cached": _ocl.memory_reserved,
        "max_memory_cached": _ocl.max_memory_reserved,
        "reset_max_memory_allocated": _ocl.reset_peak_memory_stats,
        "reset_max_memory_cached": _ocl.reset_peak_memory_stats,
        "device_memory_used": _ocl.memory_reserved,
        "get_allocator_backend": lambda: "native",
        "get_arch_list": list,
        "can_device_access_peer": lambda *_: False,
        "CUDAGraph": CUDAGraph,
        "is_tf32_supported": lambda: True,  # the switches act wherever that is faster
        "list_gpu_processes": lambda device=None: "OpenCL lists no processes. Try nvtop.",
        "ipc_collect": _nothing,
        "set_sync_debug_mode": _nothing,
        "_lazy_init": _refuse_real_cuda,
    }
    for module in (
        torch.cuda,
        torch.cuda.graphs,
        torch.cuda.memory,
        torch.cuda.random,
        torch.cuda.streams,
    ):
        for name in names.keys() & vars(module).keys():
            patches.set(module, name, names[name])

    ranges = _Ranges()
    for name, function in {
        "range_push": ranges.push,
        "range_pop": ranges.pop,
        "range_start": _range_start,
        "range_end": _range_end,
        "range": _range,
        "mark": lambda message: _range_end(_range_start(message)),
    }.items():
        patches.set(torch.cuda.nvtx, name, function)
    for name in ("start", "stop"):
        patches.set(torch.cuda.profiler, name, _nothing)
