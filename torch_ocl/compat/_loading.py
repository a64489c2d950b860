"""Loading weights with safetensors, peft, transformers and diffusers."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import wrapt
from torch import Tensor

from .. import _ocl
from ._patch import patch
from ._usage import is_in_use

Function = Callable[..., Any]


def _as_ours(device: object) -> torch.device | None:
    """An integer is the accelerator's index, as it is everywhere in PyTorch."""
    if type(device) is int and device >= 0 and _ocl.is_available():
        return torch.device("ocl", device)
    name = str(device)
    return torch.device(name) if name.partition(":")[0] == "ocl" else None


class _Moving(wrapt.ObjectProxy):
    """A safetensors file, or a slice of one, that is read on the host for the device."""

    def __init__(self, source: Any, device: torch.device) -> None:
        super().__init__(source)
        self._self_device = device

    def __enter__(self) -> "_Moving":
        self.__wrapped__.__enter__()
        return self

    def __getitem__(self, index: Any) -> Tensor:
        return self.__wrapped__[index].to(self._self_device)

    def get_slice(self, name: str) -> "_Moving":
        return _Moving(self.__wrapped__.get_slice(name), self._self_device)

    def get_tensor(self, name: str) -> Tensor:
        return self.__wrapped__.get_tensor(name).to(self._self_device)

    def get_tensors(self) -> dict[str, Tensor]:
        return {name: self.get_tensor(name) for name in self.__wrapped__.offset_keys()}


@patch("safetensors.torch:safe_open", "safetensors")
@patch("safetensors:safe_open", "safetensors")
def _admit_to_safetensors(safe_open: Function) -> Function:
    """It refuses a device that is not on its own list, and takes an integer for CUDA's."""

    class Opener(wrapt.ObjectProxy):
        def __call__(self, filename: Any, framework: str, device: Any = "cpu", **named: Any) -> Any:
            ours = _as_ours(device) if framework in ("pt", "torch", "pytorch") else None
            file = safe_open(filename, framework, "cpu" if ours else device, **named)
            return _Moving(file, ours) if ours else file

    return Opener(safe_open)


@patch("peft.utils.other:infer_device", "peft")
def _only_if_in_use(infer_device: Callable[[], str]) -> Callable[[], str]:
    """It would load an adapter through the device even in a script that runs on the CPU."""

    @functools.wraps(infer_device)
    def device_type() -> str:
        found = infer_device()
        return "cpu" if found == "ocl" and not is_in_use() else found

    return device_type


@patch("diffusers.models.model_loading_utils:_caching_allocator_warmup", "diffusers")
@patch("transformers.modeling_utils:caching_allocator_warmup", "transformers")
def _reserve_nothing(warm_up: Function) -> Function:
    """It reserves one buffer for a whole model, and many drivers cap a buffer's size far below the
    device's memory.
    """

    @functools.wraps(warm_up)
    def warm_up_others(model: Any, places: dict[str, Any], *others: Any, **named: Any) -> Any:
        elsewhere = {
            name: place
            for name, place in places.items()
            if place == "disk" or torch.device(place).type != "ocl"
        }
        return warm_up(model, elsewhere, *others, **named)

    return warm_up_others
