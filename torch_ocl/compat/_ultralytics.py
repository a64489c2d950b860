"""ultralytics, which goes by its own lists of devices. Under the shim it needs none of this."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .._ocl._devices import index_of, set_device
from ._patch import patch

Function = Callable[..., Any]


@patch("ultralytics.utils.torch_utils:select_device", "ultralytics 8")
def _admit(select: Function) -> Function:
    """It would take `device="ocl"` for a bad index of CUDA's."""

    @functools.wraps(select)
    def select_ours(device: Any = "", *others: Any, **named: Any) -> Any:
        name = str(device).strip().lower()
        if not (isinstance(device, str) and name.startswith("ocl")):
            return select(device, *others, **named)
        if "," in name:
            raise ValueError(
                f"ultralytics spreads training only over CUDA's devices, and so not over '{name}'. "
                "Start it with `torch-ocl run`, and give device=0,1."
            )
        set_device(name)
        return torch.device("ocl", index_of(name))

    return select_ours


@patch("ultralytics.engine.trainer:BaseTrainer._setup_train", "ultralytics 8")
def _scale_gradients(set_up: Function) -> Function:
    """It would train in float16 with CUDA's GradScaler, which turns itself off."""

    @functools.wraps(set_up)
    def with_our_scaler(self: Any, *arguments: Any, **named: Any) -> Any:
        from unittest import mock

        if self.device.type != "ocl":
            return set_up(self, *arguments, **named)
        scaler = torch.amp.GradScaler
        with mock.patch.object(torch.amp, "GradScaler", lambda _, **more: scaler("ocl", **more)):
            return set_up(self, *arguments, **named)

    return with_our_scaler
