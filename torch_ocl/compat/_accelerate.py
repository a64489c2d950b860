"""accelerate's jobs of several processes, which transformers' `Trainer` is built on."""

import functools
import os
from collections.abc import Callable
from typing import Any

import torch

from _torch_ocl_build.environment import wants_shim

from .. import _ocl
from ._patch import patch

Function = Callable[..., Any]


@patch("accelerate.state:PartialState._prepare_backend", "accelerate")
def _join_ranks(prepare: Function) -> Function:
    """On a device that is not on its list, each rank of a job would train a copy of its own."""

    @functools.wraps(prepare)
    def prepare_ours(self: Any, cpu: bool = False, *others: Any, **named: Any) -> tuple[Any, Any]:
        backend, kind = prepare(self, cpu, *others, **named)
        is_rank = int(os.environ.get("LOCAL_RANK", -1)) != -1
        if kind == "NO" and is_rank and not cpu and _ocl.is_available():
            return backend or "ocl", type(kind)("MULTI_GPU")
        return backend, kind

    return prepare_ours


@patch("accelerate.state:PartialState.set_device", "accelerate")
def _give_ranks_devices(set_device: Function) -> Function:
    """It takes a job on several GPUs for one on CUDA's."""

    @functools.wraps(set_device)
    def set_ours(self: Any) -> None:
        if self.device is None and self.distributed_type == "MULTI_GPU" and _ocl.is_available():
            self.device = torch.device("ocl", self.local_process_index % _ocl.device_count())
            _ocl.set_device(self.device)
            if self.device.index != self.local_process_index:  # which DDP would take for the device
                os.environ["ACCELERATE_BYPASS_DEVICE_MAP"] = "true"
        set_device(self)

    return set_ours


@patch("accelerate.utils.constants:DEVICE_VISIBLE_DEVICES_ENV_VARS", "accelerate")
def _pass_on_gpu_ids(variables: dict[str, str]) -> dict[str, str]:
    """`accelerate launch --gpu_ids` would be ignored."""
    return variables | {"ocl": "CUDA_VISIBLE_DEVICES" if wants_shim() else "TORCH_OCL_DEVICES"}
