"""transformers, where it goes by its own lists of devices."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .. import _ocl
from ._patch import patch

Function = Callable[..., Any]


@patch(
    "kernels.layer.kernelize kernels._internals.layer.kernelize:_validate_device_type", "`kernels`"
)
def _admit_to_hub_kernels(validate: Callable[[str], object]) -> Callable[[str], object]:
    """At each `train()` and `eval()`, transformers looks for Hugging Face's prebuilt kernels. That
    raises for a device that it does not know.
    """
    return lambda name: name == "ocl" or validate(name)


@patch("transformers.training_args:TrainingArguments.device", "transformers 5")
def _admit_to_trainer(listed: Any) -> property:
    """`Trainer` puts its model where accelerate says, but its batches by a list of its own."""

    def device(self: Any) -> torch.device:
        own = listed.fget(self)
        chosen = getattr(getattr(self, "distributed_state", None), "device", own)
        is_split = chosen.type == "ocl" and own.type == "cpu"
        return chosen if is_split and not getattr(self, "use_cpu", False) else own

    return property(device, doc=listed.__doc__)


@patch("transformers.training_args:is_torch_bf16_gpu_available", "transformers 5")
def _admit_bfloat16(listed: Callable[[], bool]) -> Callable[[], bool]:
    """`TrainingArguments(bf16=True)` is refused on a device that it does not know."""
    return lambda: listed() or _ocl.is_available()


def _random_state_file(trainer: Any, folder: str) -> Path:
    return Path(folder, f"rng_state_ocl_{trainer.args.process_index}.pth")


@patch("transformers.trainer:Trainer._save_rng_state", "transformers 5")
def _save_random_state(save: Function) -> Function:
    """A checkpoint would lack the device's random state."""

    @functools.wraps(save)
    def save_ours_too(self: Any, output_dir: str) -> None:
        save(self, output_dir)
        if self.args.device.type == "ocl":
            torch.save(_ocl.get_rng_state(self.args.device), _random_state_file(self, output_dir))

    return save_ours_too


@patch("transformers.trainer:Trainer._load_rng_state", "transformers 5")
def _load_random_state(load: Function) -> Function:
    """A resumed run would draw other dropout masks than an unbroken one."""

    @functools.wraps(load)
    def load_ours_too(self: Any, checkpoint: str | None) -> None:
        load(self, checkpoint)
        file = _random_state_file(self, checkpoint) if checkpoint else None
        if file and file.exists() and self.args.device.type == "ocl":
            _ocl.set_rng_state(torch.load(file, weights_only=True), self.args.device)

    return load_ours_too


@patch("transformers.pipelines.base:Pipeline.__init__", "transformers 5")
def _admit_to_pipelines(initialize: Function) -> Function:
    """`pipeline(device=0)` would silently use the CPU, and so would a pipeline whose model is on
    the device already.
    """
    signature = inspect.signature(initialize)

    @functools.wraps(initialize)
    def on_the_device(*arguments: Any, **named: Any) -> None:
        call = signature.bind(*arguments, **named)
        model, device = call.arguments["model"], call.arguments.get("device")
        places = getattr(model, "hf_device_map", None)  # with which it takes no device
        if places is None and device is None and model.device.type == "ocl":
            call.arguments["device"] = model.device
        elif type(device) is int and device >= 0 and _ocl.is_available():
            call.arguments["device"] = torch.device("ocl", device)
        initialize(*call.args, **call.kwargs)
        first = next(iter((places or {}).values()), None)
        if type(first) is int and _ocl.is_available():
            arguments[0].device = torch.device("ocl", first)

    return on_the_device


@patch(
    "transformers.generation.continuous_batching.utils:get_device_and_memory_breakdown",
    "transformers 5",
)
def _measure_the_device(measure: Function) -> Function:
    """`generate_batch` would size its cache on the device by the host's memory. The cache is one
    tensor, so the driver's cap on a buffer bounds it too.
    """

    @functools.wraps(measure)
    def measure_ours() -> Any:
        if not (_ocl.is_initialized() and _ocl.memory_allocated()):
            return measure()
        _ocl.empty_cache()
        free, total = _ocl.mem_get_info()
        free = min(free, _ocl.get_device_properties().max_buffer_size)
        return torch.device("ocl"), total, _ocl.memory_reserved(), total - free

    return measure_ours
