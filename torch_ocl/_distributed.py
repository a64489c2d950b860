"""The backend "ocl" of torch.distributed, over Gloo; see backend/comm."""

import atexit
from datetime import timedelta

import torch.distributed as dist

from . import _C


def _create(store: "dist.Store", rank: int, size: int, timeout: timedelta) -> object:
    return _C.process_group(dist.ProcessGroupGloo(store, rank, size, timeout))


def install() -> None:
    if dist.is_available():
        dist.Backend.register_backend("ocl", _create, devices=["cpu", "ocl"])
        atexit.register(_C.settle_threads)
