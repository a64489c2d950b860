"""Streams and events: PyTorch's own classes, bound to OpenCL devices."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ._devices import Device, index_of
from ._devices import device as device_context

_DEVICE_TYPE = int(torch._C._autograd.DeviceType.PrivateUse1)


class Stream(torch.Stream):
    """An in-order queue of work on one device. OpenCL has no priorities, so that one is ignored."""

    def __new__(cls, device: Device = None, priority: int = 0, **identity: Any) -> "Stream":
        arguments = identity or {"device": torch.device("ocl", index_of(device))}
        return super().__new__(cls, **arguments)


class Event(torch.Event):
    """A point in a stream's work."""

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> "Event":
        if interprocess:
            raise ValueError("OpenCL events cannot be shared between processes")
        return super().__new__(cls, "ocl", enable_timing=enable_timing, blocking=blocking)


def _stream(index: int, stream_id: int) -> Stream:
    return Stream(stream_id=stream_id, device_index=index, device_type=_DEVICE_TYPE)


def current_stream(device: Device = None) -> Stream:
    index = index_of(device)
    return _stream(index, torch.accelerator.current_stream(index).stream_id)


def default_stream(device: Device = None) -> Stream:
    return _stream(index_of(device), 0)


def set_stream(stream: torch.Stream | None) -> None:
    """Makes a stream, and its device, current."""
    if stream is not None:
        torch.accelerator.set_stream(stream)


@contextlib.contextmanager
def stream(stream: torch.Stream | None) -> Iterator[None]:
    """Makes a stream, and its device, current inside a `with` block. None changes nothing."""
    with device_context(stream and stream.device):
        before = current_stream()
        set_stream(stream)
        try:
            yield
        finally:
            set_stream(before)
