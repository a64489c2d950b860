"""`torch.ocl` as Dynamo and Inductor expect a device's module."""

import dataclasses

import torch

from .. import _ocl
from .._ocl._devices import Device


def _exchange_device(device: int) -> int:
    before = _ocl.current_device()
    _ocl.set_device(device)
    return before


def _set_stream_by_id(stream_id: int, device_index: int, device_type: int) -> None:
    _ocl.set_stream(
        torch.Stream(stream_id=stream_id, device_index=device_index, device_type=device_type)
    )


def _get_compute_capability(device: Device = None) -> str:
    return _ocl.get_device_properties(device).schedule


def _get_device_properties(device: Device = None) -> _ocl.DeviceProperties:
    """Inductor splits reductions into parts of a warp's size, and fails on short ones."""
    return dataclasses.replace(_ocl.get_device_properties(device), warp_size=32)


def interface_from(base: type) -> type:
    """Takes the base class, as its module is still being imported."""
    for_workers = ("current_device", "set_device", "get_device_properties")
    shared = ("device_count", "is_available", "is_bf16_supported", "memory_allocated")
    streams = ("stream", "current_stream", "set_stream", "synchronize")
    functions = {name: getattr(_ocl, name) for name in (*for_workers, *shared, *streams)}
    functions |= {
        "exchange_device": _exchange_device,
        "maybe_exchange_device": _exchange_device,
        "_set_stream_by_id": _set_stream_by_id,
        "get_device_properties": _get_device_properties,
        "get_compute_capability": _get_compute_capability,
        # Later releases ask this, and demand Triton of a GPU; see compat/_inductor.py.
        "is_gpu": lambda: False,
    }
    methods = {name: staticmethod(function) for name, function in functions.items()}
    worker = type("Worker", (), {name: methods[name] for name in for_workers})
    classes = {"device": _ocl.device, "Event": _ocl.Event, "Stream": _ocl.Stream, "Worker": worker}
    return type("OclInterface", (base,), {**methods, **classes})
