"""Registers the overloads that backend/ops/table.yaml lists under `python`.

Each is served by a function in its family's module, named after the overload (`median_dim_values`)
or else after the operator (`median`). The function gets every argument but the outs, by position.
An out= overload copies the function's results.
"""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .. import _C
from . import attention_nested  # noqa: F401

_LIBRARY = torch.library.Library("aten", "IMPL")
_KEYS = {"strided": "PrivateUse1", "coo": "SparsePrivateUse1", "compressed": "SparseCsrPrivateUse1"}


def _function_for(family: str, name: str) -> Callable[..., Any]:
    module, whole = importlib.import_module(f".{family}", __name__), name.replace(".", "_")
    for candidate in (whole, whole.removesuffix("_out"), name.partition(".")[0]):
        if function := getattr(module, candidate, None):
            return function
    raise ImportError(f"table.yaml lists {name}, but {module.__file__} has no function {whole}")


def _guarded(
    name: str, function: Callable[..., Any], notes: list[str], layout: str
) -> Callable[..., Any]:
    packet, _, overload = name.partition(".")
    op = getattr(getattr(torch.ops.aten, packet), overload or "default")
    inputs = [(a.name, a.default_value) for a in op._schema.arguments if not a.is_out]
    outs = [a.name for a in op._schema.arguments if a.is_out]
    names = [argument for argument, _ in inputs] + outs
    sees_out, any_device = "sees_out" in notes, "any_device" in notes
    # The sparse layouts share a fallback. Under the compressed key, PyTorch's compositions hide it.
    fallback = torch.library.get_kernel(op, _KEYS["coo" if layout == "compressed" else layout])
    keys = torch._C.DispatchKeySet(torch._C._dispatch_key_parse(_KEYS[layout]))

    def run(*args: Any, **kwargs: Any) -> Any:
        values = [*args, *(kwargs.get(*argument) for argument in inputs[len(args) :])]
        targets = [kwargs[out] for out in outs]

        def compute() -> Any:
            result = function(*values, *(targets if sees_out else ()))
            if not targets:
                return result
            for part, target in zip(result if outs[1:] else [result], targets, strict=True):
                _C.copy_to_out(part, target)
            return tuple(targets) if outs[1:] else targets[0]

        def fall_back() -> Any:
            given = tree_map_only(torch.Tensor, lambda t: t.to("ocl"), args) if any_device else args
            return fallback.call_boxed(keys, *given, **kwargs)

        checked = None if any_device else packet
        return _C.guarded(checked, names, values + targets, compute, fall_back)

    return run


def _register(label: str, family: str, notes: list[str]) -> None:
    name, *layouts = label.split()
    function = _function_for(family, name)
    if "above_autograd" in notes:
        _LIBRARY.impl(name, function, "AutogradPrivateUse1")
        _LIBRARY.impl(name, function, "PrivateUse1")
        return
    kernels = {key: _guarded(name, function, notes, key) for key in layouts or ["strided"]}
    for layout, kernel in kernels.items():  # only now, since each has looked its fallback up
        _LIBRARY.impl(name, kernel, _KEYS[layout])


for _label, _entry in _C.python_operators().items():
    _register(_label, *_entry)
