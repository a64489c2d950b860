"""The caching allocator's statistics, under the names that `torch.cuda` gives them."""

import functools
from typing import Any

import torch

from .. import _C
from ._devices import Device, index_of


def empty_cache() -> None:
    """Returns unused cached memory to the driver."""
    torch.accelerator.empty_cache()


def memory_stats(device: Device = None) -> dict[str, Any]:
    """The allocator's counters, by names such as "allocated_bytes.all.peak"."""
    return torch.accelerator.memory_stats(index_of(device))


def memory_stats_as_nested_dict(device: Device = None) -> dict[str, Any]:
    """The same, with a dict for each part of a name."""
    nested: dict[str, Any] = {}
    for name, value in memory_stats(device).items():
        *outer, last = name.split(".")
        functools.reduce(lambda part, key: part.setdefault(key, {}), outer, nested)[last] = value
    return nested


def memory_allocated(device: Device = None) -> int:
    """Bytes that tensors occupy."""
    return torch.accelerator.memory_allocated(index_of(device))


def max_memory_allocated(device: Device = None) -> int:
    """The peak of `memory_allocated`."""
    return torch.accelerator.max_memory_allocated(index_of(device))


def memory_reserved(device: Device = None) -> int:
    """Bytes held from the driver, cached ones included."""
    return torch.accelerator.memory_reserved(index_of(device))


def max_memory_reserved(device: Device = None) -> int:
    """The peak of `memory_reserved`."""
    return torch.accelerator.max_memory_reserved(index_of(device))


def reset_peak_memory_stats(device: Device = None) -> None:
    """Sets each peak to its current value."""
    torch.accelerator.reset_peak_memory_stats(index_of(device))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    """Sets the "allocated" and "freed" totals of `memory_stats` to zero."""
    torch.accelerator.reset_accumulated_memory_stats(index_of(device))


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """Free and total bytes. Other processes count only with AMD's drivers and integrated GPUs."""
    return torch.accelerator.get_memory_info(index_of(device))


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    """Limits what the allocator reserves to this share of the device's memory."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"The memory fraction must be between 0 and 1, but got {fraction}")
    _C.set_memory_fraction(index_of(device), fraction)


def get_per_process_memory_fraction(device: Device = None) -> float:
    """The share that `set_per_process_memory_fraction` set, or 1."""
    return _C.memory_fraction(index_of(device))


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    """The statistics as a table; unless abbreviated, with a row for each pool."""
    stats = memory_stats(device)
    columns = ("current", "peak", "allocated", "freed")
    pools = ["all"] if abbreviated else ["all", "large_pool", "small_pool"]
    lines = [f"{f'ocl:{index_of(device)}':28}" + "".join(f"{column:>16}" for column in columns)]
    for metric in ("allocated_bytes", "reserved_bytes", "allocation", "segment"):
        for pool in pools:
            values = "".join(f"{stats[f'{metric}.{pool}.{column}']:16,}" for column in columns)
            lines.append(f"{metric if pool == 'all' else '  ' + pool:28}{values}")
    return "\n".join(lines)
