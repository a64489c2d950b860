"""Registers the overloads that backend/ops/table.yaml lists under `python`.

Each is served by a function in its family's module, named after the overload (`median_dim_values`)
or else after the operator (`median`). The function gets every argument but the outs, by position.
An out= overload copies the function's results.
"""

import functools
import importlib
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_map_only

from .. import _C
from .._imports import when_imported

Function = Callable[..., Any]


class Entry(NamedTuple):
    name: str  # such as aten::add.out
    family: str
    functions: list[str]  # the names that its function may have
    keys: list[str]
    notes: list[str]
    after: str  # the module whose import it waits for


ENTRIES = [Entry(*json.loads(fields)) for fields in _C.python_operators()]


@functools.cache
def _library(namespace: str) -> torch.library.Library:
    return torch.library.Library(namespace, "IMPL")


def _function_for(entry: Entry, op: OpOverload) -> Function:
    module = importlib.import_module(f".{entry.family}", __name__)
    for name in entry.functions:
        if function := getattr(module, name, None):
            return functools.partial(function, op) if f"{name}()" in entry.notes else function
    raise ImportError(f"table.yaml lists {entry.name}, but {module.__file__} has no such function")


def _guarded(op: OpOverload, function: Function, notes: list[str], key: str) -> Function:
    inputs = [(a.name, a.default_value) for a in op._schema.arguments if not a.is_out]
    outs = [a.name for a in op._schema.arguments if a.is_out]
    names = [argument for argument, _ in inputs] + outs
    sees_out, any_device = "sees_out" in notes, "any_device" in notes
    checked = None if any_device else op.overloadpacket.__name__
    # The sparse layouts share a fallback. Under the compressed key, PyTorch's compositions hide it.
    fallback = torch.library.get_kernel(op, key.replace("Csr", ""))
    keys = torch._C.DispatchKeySet(torch._C._dispatch_key_parse(key))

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

        return _C.guarded(checked, names, values + targets, compute, fall_back)

    return run


def _register(entry: Entry, _awaited: object = None) -> None:
    try:
        op = torch._library.utils.lookup_op(entry.name)
    except AttributeError:
        if "optional" in entry.notes:
            return
        raise
    function, is_guarded = _function_for(entry, op), "guarded" in entry.notes
    kernels = [
        _guarded(op, function, entry.notes, k) if is_guarded else function for k in entry.keys
    ]
    for key, kernel in zip(entry.keys, kernels, strict=True):  # each has looked its fallback up
        _library(op.namespace).impl(op, kernel, key)


for _entry in ENTRIES:
    if _entry.after:
        when_imported(_entry.after, functools.partial(_register, _entry))
    else:
        _register(_entry)
