"""For OpenCL devices, what `torch.cuda` is for CUDA ones.

A `device` argument is an index, a name such as "ocl:1", a `torch.device`, or None for the current
device. `default_generators` holds each device's generator.
"""

# ruff: noqa: F401

import torch

from .. import _C
from . import comm
from ._devices import (
    DeviceProperties,
    current_device,
    device,
    device_count,
    device_of,
    get_amp_supported_dtype,
    get_device_name,
    get_device_properties,
    init,
    is_available,
    is_bf16_supported,
    is_initialized,
    set_device,
    synchronize,
)
from ._graphs import (
    Graph,
    graph,
    graph_pool_handle,
    is_current_stream_capturing,
    make_graphed_callables,
)
from ._memory import (
    empty_cache,
    get_per_process_memory_fraction,
    max_memory_allocated,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_reserved,
    memory_stats,
    memory_stats_as_nested_dict,
    memory_summary,
    reset_accumulated_memory_stats,
    reset_peak_memory_stats,
    set_per_process_memory_fraction,
)
from ._random import (
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from ._reports import fallback_counts, kernel_cache_stats, reset_fallback_counts
from ._sensors import clock_rate, memory_usage, power_draw, temperature, utilization
from ._streams import Event, Stream, current_stream, default_stream, set_stream, stream

__all__ = [name for name in dir() if not name.startswith("_") and name != "torch"]

# PyTorch looks this up on a device's module.
_is_in_bad_fork = _C.in_bad_fork


def _lazy_init() -> None:
    """Without this, torch 2.11 takes the device for unused, and never waits for it.

    It leaves OpenCL alone, since PyTorch calls it in programs that use only the CPU.
    """


def __getattr__(name: str) -> bool | tuple[torch.Generator, ...]:
    if name == "_initialized":
        return is_initialized()
    if name == "default_generators":
        return tuple(_C.default_generator(index) for index in range(_C.listed_device_count()))
    raise AttributeError(f"module 'torch.ocl' has no attribute '{name}'")
