"""The random state of a compiled function that is checkpointed."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.utils._pytree import tree_leaves

from .. import _ocl
from ._patch import patch

Function = Callable[..., Any]


def _device_of(arguments: tuple[Any, ...], named: dict[str, Any]) -> torch.device | None:
    """The device that a call draws on, if it is one of ours."""
    tensors = (x.device for x in tree_leaves(arguments) if isinstance(x, Tensor))
    device = torch.device(named.get("device") or next(tensors, "cpu"))
    return device if device.type == "ocl" else None


def _serve_ours(operator: Any, ours: Function) -> Any:
    """Its implementations all reach one function, which looks the device up in a fixed table."""
    select = operator.py_kernels[DispatchKey.BackendSelect]

    def choose(*arguments: Any, **named: Any) -> Any:
        after_op = next(i for i, x in enumerate(arguments) if callable(x)) + 1
        device = _device_of(arguments[after_op:], named)
        return ours(device, *arguments, **named) if device else select(*arguments, **named)

    for implementation in operator.python_key_table.values():
        for cell in getattr(implementation, "__closure__", None) or ():
            if cell.cell_contents is select:
                cell.cell_contents = choose
    operator.py_kernels[DispatchKey.BackendSelect] = choose
    operator.py_impl(DispatchKey.PrivateUse1)(choose)
    return operator


@patch("torch._prims.rng_prims:run_and_save_rng_state")
def _save_our_state(operator: Any) -> Any:
    """`torch.compile` would raise on a checkpointed block with attention or another random
    operator, as it saves the random state only of PyTorch's own devices.
    """

    def run_and_save(device: torch.device, op: Function, /, *arguments: Any, **named: Any) -> Any:
        return _ocl.get_rng_state(device), op(*arguments, **named)

    return _serve_ours(operator, run_and_save)


@patch("torch._prims.rng_prims:run_with_rng_state")
def _restore_our_state(operator: Any) -> Any:
    """It restores that state for the backward pass, only for the same devices."""

    def run_with(
        device: torch.device, state: Tensor, op: Function, /, *arguments: Any, **named: Any
    ) -> Any:
        before = _ocl.get_rng_state(device)
        _ocl.set_rng_state(state, device)
        try:
            return op(*arguments, **named)
        finally:
            _ocl.set_rng_state(before, device)

    return _serve_ours(operator, run_with)
