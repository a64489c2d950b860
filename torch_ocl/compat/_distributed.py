"""torch.distributed with the device installed."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from ._patch import patch

_RNG_MAGIC = b"OCLR"
_PHILOX_BYTES = 16


@patch("torch.distributed.tensor._random:_PhiloxState")
def _admit_to_dtensor(plain: Any) -> type:
    """DTensor edits the seed and offset in a generator's state, and ours has a header first."""

    class PhiloxState(plain):
        def __init__(self, state: torch.Tensor, *others: Any) -> None:
            state = state.cpu()
            is_ours = len(state) > _PHILOX_BYTES and bytes(state[:4].tolist()) == _RNG_MAGIC
            self._header = state[: -_PHILOX_BYTES if is_ours else 0]
            super().__init__(state[len(self._header) :], *others)

        @property
        def state(self) -> torch.Tensor:
            return torch.cat([self._header, super().state]) if len(self._header) else super().state

    return PhiloxState


@patch("torch.distributed.distributed_c10d:BackendConfig.__init__")
def _keep_gloo_for_the_cpu(plain: Callable[..., None]) -> Callable[..., None]:
    """With no backend named, PyTorch serves only the accelerator, which a script may never use."""

    @functools.wraps(plain)
    def with_cpu(self: Any, backend: Any, *others: Any, **named: Any) -> None:
        plain(self, backend, *others, **named)
        if backend == dist.Backend.UNDEFINED and "ocl" in self.device_backend_map:
            self.device_backend_map = {"cpu": dist.Backend.GLOO, **self.device_backend_map}

    return with_cpu
