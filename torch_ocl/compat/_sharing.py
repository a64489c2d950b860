"""Tensors and other processes. OpenCL shares no memory with those, so they get copies."""

import functools
import io
import warnings
import weakref
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import UntypedStorage
from torch.multiprocessing import reductions
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ._patch import patch
from ._tensors import bytes_of

Function = Callable[..., Any]

_ADVICE = "To share a model, keep it on the CPU. For several devices, use torch.distributed."
_arrived: weakref.WeakValueDictionary[int, UntypedStorage] = weakref.WeakValueDictionary()


@patch("torch.storage:TypedStorage._share_memory_")
@patch("torch.storage:UntypedStorage.share_memory_")
def _refuse_to_share(share: Function) -> Function:
    """It would do nothing, as for CUDA, and other processes' updates would be lost."""

    @functools.wraps(share)
    def share_others(storage: Any, *arguments: Any, **named: Any) -> Any:
        if getattr(storage, "_untyped_storage", storage).device.type == "ocl":
            raise RuntimeError(f"Processes cannot share an ocl device's memory. {_ADVICE}")
        return share(storage, *arguments, **named)

    return share_others


@patch("torch.storage:UntypedStorage.is_shared")
def _is_never_shared(is_shared: Function) -> Function:
    """It would say that the device's memory is shared, as CUDA's is."""
    return lambda storage: storage.device.type != "ocl" and is_shared(storage)


def _refuse_lost_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """The ranks of a distributed job train copies on purpose."""
    if not _arrived or (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if torch._C._has_storage(parameter) and parameter.untyped_storage()._cdata in _arrived:
                raise RuntimeError(
                    "This parameter is a copy of one on an ocl device in another process, which "
                    f"would never see this step. {_ADVICE} To train the copy, call copy.deepcopy."
                )


@functools.cache
def _watch_optimizers() -> None:
    register_optimizer_step_pre_hook(_refuse_lost_step)


def _arrive(saved: bytes, device: torch.device) -> UntypedStorage:
    storage = torch.load(io.BytesIO(saved), weights_only=True).to(device).untyped_storage()
    _arrived[storage._cdata] = storage
    _watch_optimizers()
    return storage


def _send(storage: UntypedStorage) -> Any:
    if storage.device.type != "ocl":
        return reductions.reduce_storage(storage)
    warnings.warn(
        "A tensor on an ocl device arrives in another process as a copy, so neither sees the "
        "other's changes. To share memory, keep the tensor on the CPU.",
        stacklevel=1,
    )
    torch.save(bytes_of(storage.cpu()), file := io.BytesIO())
    return _arrive, (file.getvalue(), storage.device)


@patch("torch.multiprocessing.reductions")
def _pickle_storages(_module: object) -> None:
    """Another process would be sent the device's storage as if it were the host's shared memory."""
    ForkingPickler.register(UntypedStorage, _send)
