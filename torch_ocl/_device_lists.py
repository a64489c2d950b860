"""Adds `ocl` to lists of devices that other code keeps, with no hook for a new one."""

import functools
import warnings
from types import ModuleType
from typing import Any

import torch
from torch import _tensor_str
from torch.utils._pytree import tree_leaves

from ._after_import import AfterImport
from ._ocl import get_device_properties

_widened = _tensor_str.tensor_totype


def _widened_if_possible(tensor: torch.Tensor) -> torch.Tensor:
    """PyTorch formats numbers in float64, except on its own devices that lack it."""
    if tensor.device.type != "ocl" or get_device_properties(tensor.device).has_fp64:
        return _widened(tensor)
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def _admit_to_hub_kernels(module: ModuleType) -> None:
    """transformers looks for Hugging Face's prebuilt kernels at each `train()` and `eval()`.

    That raises for a device that it does not know. For one with no kernels, it keeps the layers.
    """
    if validate := getattr(module, "_validate_device_type", None):
        vars(module)["_validate_device_type"] = lambda name: name == "ocl" or validate(name)


def _admit_to_trainer(module: ModuleType) -> None:
    """Trainer puts its model where accelerate says, but its batches by a list of its own."""
    arguments = module.TrainingArguments
    listed = arguments.device.fget

    def device(self: Any) -> torch.device:
        own = listed(self)
        chosen = getattr(getattr(self, "distributed_state", None), "device", own)
        is_split = chosen.type == "ocl" and own.type == "cpu"
        return chosen if is_split and not getattr(self, "use_cpu", False) else own

    arguments.device = property(device, doc=arguments.device.__doc__)


def _admit_to_inductor(module: ModuleType) -> None:
    """Inductor generates no OpenCL, so graphs on the device run its ordinary operators."""
    compile_fx = module.compile_fx

    @functools.wraps(compile_fx)
    def compile_unless_ocl(
        graph: torch.fx.GraphModule, inputs: Any, *args: Any, **kwargs: Any
    ) -> Any:
        values = tree_leaves(
            [inputs, [node.meta.get("example_value") for node in graph.graph.nodes]]
        )
        if not any(
            isinstance(value, torch.Tensor) and value.device.type == "ocl" for value in values
        ):
            return compile_fx(graph, inputs, *args, **kwargs)
        warnings.warn("torch.compile fuses nothing on ocl: the graph runs as it is.", stacklevel=2)
        return graph

    vars(module)["compile_fx"] = compile_unless_ocl


def install() -> None:
    _tensor_str.tensor_totype = _widened_if_possible
    AfterImport(
        {
            "kernels.layer.kernelize": _admit_to_hub_kernels,
            "kernels._internals.layer.kernelize": _admit_to_hub_kernels,
            "transformers.training_args": _admit_to_trainer,
            "torch._inductor.compile_fx": _admit_to_inductor,
        }
    )
