"""The backend "ocl" of torch.distributed, over Gloo; see backend/comm."""

import atexit
import functools
from datetime import timedelta
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist

from . import _C
from ._after_import import AfterImport

_RNG_MAGIC = b"OCLR"
_PHILOX_BYTES = 16


def _create(store: "dist.Store", rank: int, size: int, timeout: timedelta) -> object:
    return _C.process_group(dist.ProcessGroupGloo(store, rank, size, timeout))


def _admit_to_dtensor(module: ModuleType) -> None:
    """DTensor edits the seed and offset in a generator's state, and ours has a header first."""
    plain = module._PhiloxState

    class PhiloxState(plain):  # type: ignore[misc, valid-type]
        def __init__(self, state: torch.Tensor, *others: Any) -> None:
            state = state.cpu()
            is_ours = len(state) > _PHILOX_BYTES and bytes(state[:4].tolist()) == _RNG_MAGIC
            self._header = state[: -_PHILOX_BYTES if is_ours else 0]
            super().__init__(state[len(self._header) :], *others)

        @property
        def state(self) -> torch.Tensor:
            return torch.cat([self._header, super().state]) if len(self._header) else super().state

    vars(module)["_PhiloxState"] = PhiloxState


def _keep_gloo_for_the_cpu() -> None:
    """With no backend named, PyTorch serves only the accelerator, which a script may never use."""
    config = dist.BackendConfig
    plain = config.__init__

    @functools.wraps(plain)
    def with_cpu(self: Any, backend: Any, *others: Any, **named: Any) -> None:
        plain(self, backend, *others, **named)
        if backend == dist.Backend.UNDEFINED and "ocl" in self.device_backend_map:
            self.device_backend_map = {"cpu": dist.Backend.GLOO, **self.device_backend_map}

    config.__init__ = with_cpu  # type: ignore[method-assign]


def install() -> None:
    if dist.is_available():
        dist.Backend.register_backend("ocl", _create, devices=["cpu", "ocl"])
        _keep_gloo_for_the_cpu()
        AfterImport({"torch.distributed.tensor._random": _admit_to_dtensor})
        atexit.register(_C.settle_threads)
