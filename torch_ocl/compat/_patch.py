"""Declares a patch, and applies it once a program has imported its module."""

import fnmatch
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

from wrapt import register_post_import_hook

Replace = TypeVar("Replace", bound=Callable[[Any], Any])


def when_imported(name: str, hook: Callable[[ModuleType], object]) -> None:
    """Calls the hook once the module's own code has run to its end.

    The module that imports torch, and so this package, is only half run at that time.
    """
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


@dataclass
class Patch:
    module: str
    path: str  # within the module; its last part may be a pattern
    releases: str
    replace: Callable[[Any], Any]
    may_be_absent: bool
    is_applied: bool = False

    @property
    def reason(self) -> str:
        return " ".join(str(self.replace.__doc__).split())

    def apply(self, module: ModuleType) -> None:
        *parents, pattern = self.path.split(".")
        owner: object = module
        for name in parents:
            owner = getattr(owner, name, None)
        names = fnmatch.filter(dir(owner), pattern) if "*" in pattern else [pattern]
        original = getattr(owner, names[0], None) if names else None
        if original is not None or self.may_be_absent:
            setattr(owner, names[0], self.replace(original))
            self.is_applied = True
        elif self.module.startswith("torch."):  # another library's release may simply not need it
            warnings.warn(
                f"torch-ocl does not find {self.module}.{self.path} in this torch, and so cannot "
                f"mend this: {self.reason}",
                stacklevel=1,
            )


PATCHES: list[Patch] = []


def patch(
    target: str, releases: str = "torch 2.11 and later", may_be_absent: bool = False
) -> Callable[[Replace], Replace]:
    """Decorates a function from the original at `module:path` to its replacement.

    The function's docstring is the reason that docs/patches.md gives.
    """
    module, _, path = target.partition(":")

    def declare(replace: Replace) -> Replace:
        PATCHES.append(Patch(module, path, releases, replace, may_be_absent))
        when_imported(module, PATCHES[-1].apply)
        return replace

    return declare
