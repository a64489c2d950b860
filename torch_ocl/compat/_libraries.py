"""Libraries that keep their own lists of devices."""

from collections.abc import Callable
from typing import Any

import torch

from ._patch import patch


@patch("kernels.layer.kernelize:_validate_device_type", "`kernels`, earlier releases")
@patch("kernels._internals.layer.kernelize:_validate_device_type", "`kernels`, later releases")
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
