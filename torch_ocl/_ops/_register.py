"""Makes a Python function the device's kernel for aten overloads.

The function gets every argument but the outs, by position. An out= overload copies its results.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor

from .. import _C

Function = TypeVar("Function", bound=Callable[..., Any])

STATUSES: dict[str, str] = {}  # for the coverage report
LIBRARY = torch.library.Library("aten", "IMPL", "PrivateUse1")
_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.PrivateUse1)


def _common_device(op: str, arguments: Iterable[tuple[str, Any]]) -> torch.device | None:
    found: tuple[str, torch.device] | None = None
    for name, value in arguments:
        for item in value if isinstance(value, list) else (value,):
            device = item.device if isinstance(item, Tensor) else item
            if not isinstance(device, torch.device):
                continue
            found = found or (name, device)
            if device != found[1]:
                raise RuntimeError(
                    f"Expected all tensors to be on the same device, but {op} got {found[0]} on "
                    f"{found[1]} and {name} on {device}"
                )
    return found[1] if found else None


def _register(
    name: str, function: Callable[..., Any], sees_out: bool, anywhere: tuple[str, ...]
) -> None:
    packet, _, overload = name.partition(".")
    op = getattr(getattr(torch.ops.aten, packet), overload or "default")
    inputs = [(a.name, a.default_value) for a in op._schema.arguments if not a.is_out]
    outs = [a.name for a in op._schema.arguments if a.is_out]
    names = [argument for argument, _ in inputs] + outs
    fallback = torch.library.get_kernel(op, "PrivateUse1")

    def run(*args: Any, **kwargs: Any) -> Any:
        values = [*args, *(kwargs.get(*argument) for argument in inputs[len(args) :])]
        targets = [kwargs[out] for out in outs]
        given = zip(names, values + targets, strict=True)
        device = _common_device(packet, (pair for pair in given if pair[0] not in anywhere))
        index = device.index if device else None
        with torch.accelerator.device_index(index), torch._C._DisableAutocast():
            try:
                result = function(*values, *(targets if sees_out else ()))
            except _C.UnsupportedError as why:
                return _C.because(str(why), lambda: fallback.call_boxed(_KEYS, *args, **kwargs))
            if not targets:
                return result
            for part, target in zip(result if outs[1:] else [result], targets, strict=True):
                _C.copy_to_out(part, target)
            return tuple(targets) if outs[1:] else targets[0]

    LIBRARY.impl(name, run)


def _decorator(status: str) -> Callable[..., Callable[[Function], Function]]:
    def for_names(
        *names: str, sees_out: bool = False, anywhere: tuple[str, ...] = ()
    ) -> Callable[[Function], Function]:
        """`sees_out` passes the out too, for its dtype. `anywhere` names what may be on the CPU."""

        def decorate(function: Function) -> Function:
            for name in names:
                _register(name, function, sees_out, anywhere)
                STATUSES[name] = status
            return function

        return decorate

    return for_names


kernel = _decorator("kernel")
composed = _decorator("composed")
