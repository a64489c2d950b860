"""Changes to other modules that can be undone, and who is asking."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..._imports import when_imported

_LAUNCHER = "torch.distributed.run"  # torchrun only counts the GPUs, as a script would


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def on_undo(self, step: Callable[[], object]) -> None:
        self._undo.append(step)

    def set(self, owner: object, name: str, value: object) -> None:
        if name in vars(owner):
            before = vars(owner)[name]
            self.on_undo(lambda: setattr(owner, name, before))
        else:
            self.on_undo(lambda: delattr(owner, name))
        setattr(owner, name, value)

    def after_import(self, name: str, install: Callable[["Patches", ModuleType], None]) -> None:
        """It does nothing if these patches have been undone by then."""
        when_imported(name, lambda module: install(self, module) if self._undo else None)

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()


def calling_module() -> dict[str, object]:
    """The globals of the code that called the function that calls this."""
    caller = sys._getframe(1).f_back
    return caller.f_globals if caller else {}


def is_part_of_torch(module: dict[str, object]) -> bool:
    """PyTorch's own code is told the truth, as its CUDA paths end in a missing library."""
    name = str(module.get("__name__"))
    return name.partition(".")[0] in ("torch", "torch_ocl") and name != _LAUNCHER


def renaming(function: Callable[..., Any], parameter: str) -> Callable[..., Any]:
    """Passes "ocl" for a parameter that is "cuda", by default too."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def renamed(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        if call.arguments[parameter] == "cuda" or call.arguments.pop("use_cuda", False):
            call.arguments[parameter] = "ocl"
        return function(*call.args, **call.kwargs)

    return renamed
