"""Streams and events: PyTorch's own classes, bound to OpenCL devices."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ._devices import Device, index_of
from ._devices import device as device_context


class Stream(torch.Stream):
    """An in-order queue of work on one device. `priority` is ignored, as OpenCL has none."""

    def __new__(cls, device: Device = None, priority: int = 0, **identity: Any) -> "Stream":
        arguments = identity or {"device": torch.device("ocl", index_of(device))}
        return super().__new__(cls, **arguments)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        """The least and the greatest priority."""
        return 0, 0


class _EventType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch.Event) and instance.device.type == "ocl"


class Event(torch.Event, metaclass=_EventType):
    """A point in a stream's work, with the methods of `torch.Event`. `interprocess` raises."""

    def __new__(  # type: ignore[misc]
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> torch.Event:
        if interprocess:
            raise ValueError("OpenCL events cannot be shared between processes")
        # PyTorch's own class, since elapsed_time() refuses a subclass.
        return torch.Event("ocl", enable_timing=enable_timing, blocking=blocking)


def _stream(device: Device, stream_id: int | None = None) -> Stream:
    now = torch.accelerator.current_stream(index_of(device))
    chosen = now.stream_id if stream_id is None else stream_id
    return Stream(stream_id=chosen, device_index=now.device_index, device_type=now.device_type)


def current_stream(device: Device = None) -> Stream:
    """The stream on which this thread queues the device's work."""
    if torch.compiler.is_dynamo_compiling():  # which follows only PyTorch's own streams
        own = torch.accelerator.current_stream
        return own() if device is None else own(device)  # type: ignore[return-value]
    return _stream(device)


def default_stream(device: Device = None) -> Stream:
    """The device's stream that is current until another is chosen."""
    return _stream(device, 0)


def set_stream(stream: torch.Stream | None) -> None:
    """Makes a stream, and its device, current."""
    if stream is not None:
        torch.accelerator.set_stream(stream)


@contextlib.contextmanager
def _entered(stream: torch.Stream) -> Iterator[None]:
    with device_context(stream.device):
        before = current_stream()
        set_stream(stream)
        try:
            yield
        finally:
            set_stream(before)


def stream(stream: torch.Stream | None) -> contextlib.AbstractContextManager[Any]:
    """Makes a stream, and its device, current inside a `with` block. None changes nothing."""
    if stream is None:
        return contextlib.nullcontext()
    return stream if torch.compiler.is_dynamo_compiling() else _entered(stream)
