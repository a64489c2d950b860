"""Declares a patch, and applies it once a program has imported its module."""

import fnmatch
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

from wrapt import register_post_import_hook

Replace = TypeVar("Replace", bound=Callable[[Any], Any])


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
        register_post_import_hook(PATCHES[-1].apply, module)
        return replace

    return declare
