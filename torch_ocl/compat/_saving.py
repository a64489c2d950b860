"""`torch.save` and `torch.load`."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._ocl import device_count
from .._ops.layouts._sparse_parts import members
from ._patch import patch
from ._sparse import LAYOUTS

Function = Callable[..., Any]

_LOAD_PRIORITY = 17  # before the devices that PyTorch knows, which start at 20


def _parts_of(sparse: Tensor) -> tuple[Tensor, ...]:
    if sparse.layout == torch.sparse_coo:
        return sparse._indices(), sparse._values()
    return *members(sparse), sparse.values()


@patch("torch._tensor:Tensor._reduce_ex_internal")
def _save_sparse_by_parts(reduce: Function) -> Function:
    """A sparse tensor would be saved as a CPU's that is moved while the file is read. A function as
    `map_location` then raises, and in the old file format it moves before it has its entries.
    """

    @functools.wraps(reduce)
    def reduce_ours(tensor: Tensor, protocol: int) -> Any:
        if tensor.device.type != "ocl" or tensor.layout not in LAYOUTS:
            return reduce(tensor, protocol)
        coalesced = [tensor.is_coalesced()] if tensor.is_sparse else []
        parts = *_parts_of(tensor), tensor.size(), *coalesced
        return torch._utils._rebuild_sparse_tensor, (tensor.layout, parts)

    return reduce_ours


@dataclass
class _OldFile:
    """One of the old format, while it is read."""

    map_location: Any
    moved: list[tuple[Tensor, Tensor]] = field(default_factory=list)  # with their sources


_reading: ContextVar[_OldFile | None] = ContextVar("reading", default=None)


@patch("torch._utils:_rebuild_device_tensor_from_cpu_tensor")
def _open_moved_sparse(rebuild: Function) -> Function:
    """Files that hold a sparse tensor in that way must open all the same."""

    @functools.wraps(rebuild)
    def rebuild_ours(data: Tensor, dtype: torch.dtype, device: str, requires_grad: bool) -> Tensor:
        if not (data.layout in LAYOUTS and str(device).startswith("ocl")):
            return rebuild(data, dtype, device, requires_grad)
        old = _reading.get()
        place = old.map_location if old else torch.serialization._serialization_tls.map_location
        storage = torch.serialization._get_restore_location(place)(torch.UntypedStorage(), device)
        tensor = data.to(storage.device).requires_grad_(requires_grad)
        if old and tensor is not data:
            old.moved.append((tensor, data))
        return tensor

    return rebuild_ours


@patch("torch.serialization:_legacy_load")
def _fill_moved_sparse(load: Function) -> Function:
    """In the old format, their entries come only at the file's end."""

    @functools.wraps(load)
    def load_and_fill(file: Any, map_location: Any, *others: Any, **named: Any) -> Any:
        token = _reading.set(old := _OldFile(map_location))
        try:
            loaded = load(file, map_location, *others, **named)
        finally:
            _reading.reset(token)
        for tensor, source in old.moved:
            for part, entries in zip(_parts_of(tensor.detach()), _parts_of(source), strict=True):
                part.data.copy_(entries)
        return loaded

    return load_and_fill


def _reduce_device(device: torch.device) -> Any:
    """Every PyTorch reads the name that the device has before it is renamed."""
    kind, (name, *index) = device.__reduce__()
    return kind, ("privateuseone" if name == "ocl" else name, *index)


def _restore_to_uncounted(storage: Any, location: str) -> Any:
    """`torch.load` itself refuses an index that is not below `device_count()`."""
    kind, _, index = location.partition(":")
    if (
        kind == "ocl"
        and index.isdigit()
        and device_count() <= int(index) < _C.listed_device_count()
    ):
        return storage.to(device=torch.device(location))
    return None


@patch("copyreg")
def _pickle_devices(copyreg: Any) -> None:
    """A pickled `torch.device("ocl")` would not open without torch-ocl."""
    copyreg.pickle(torch.device, _reduce_device)


torch.serialization.register_package(_LOAD_PRIORITY, lambda _: None, _restore_to_uncounted)
