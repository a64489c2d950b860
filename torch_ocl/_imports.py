"""Joins other modules as a program imports them."""

import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook


def _never_raising(name: str, hook: Callable[[ModuleType], object]) -> Callable[[ModuleType], None]:
    def run(module: ModuleType) -> None:
        try:
            hook(module)
        except Exception as error:
            warn(f"torch-ocl could not adapt {name} to the device: {error!r}")

    return run


def warn(text: str) -> None:
    """Where warnings are errors, this one would still break the import."""
    try:
        warnings.warn(text, stacklevel=1)
    except UserWarning:
        print(text, file=sys.stderr)


def when_imported(name: str, hook: Callable[[ModuleType], object]) -> None:
    """Calls the hook once the module's own code has run to its end. If it fails, that is a warning.

    The module that imports torch, and so this package, is only half run at that time.
    """
    hook = _never_raising(name, hook)
    spec: Any = getattr(sys.modules.get(name), "__spec__", None)
    if not getattr(spec, "_initializing", False):
        register_post_import_hook(hook, name)
        return
    before = type(spec)

    class Watched(ModuleSpec):
        def __setattr__(self, key: str, value: object) -> None:
            if key != "_initializing":  # which Python clears at the end
                super().__setattr__(key, value)
                return
            self.__class__ = before
            setattr(self, key, value)
            register_post_import_hook(hook, name)

    spec.__class__ = Watched
