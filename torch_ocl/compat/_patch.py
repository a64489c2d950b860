"""Declares a patch, and applies it once a program has imported its module."""

import fnmatch
import functools
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any, TypeVar

from .._imports import warn, when_imported

Replace = TypeVar("Replace", bound=Callable[[Any], Any])


@dataclass
class Patch:
    module: str
    path: str  # within the module, if anything is replaced; its last part may be a pattern
    releases: str
    replace: Callable[[Any], Any]
    may_be_absent: bool
    is_applied: bool = False

    @property
    def reason(self) -> str:
        return " ".join(str(self.replace.__doc__).split())

    @property
    def target(self) -> str:
        return f"{self.module}.{self.path}".removesuffix(".")

    def apply(self, module: ModuleType) -> None:
        if not self.path:
            self.replace(module)
            self.is_applied = True
            return
        *parents, pattern = self.path.split(".")
        owner: object = module
        for name in parents:
            owner = getattr(owner, name, None)
        names = fnmatch.filter(dir(owner), pattern) if "*" in pattern else [pattern]
        original = getattr(owner, names[0], None) if names else None
        if original is not None or self.may_be_absent:
            setattr(owner, names[0], self.replace(original))
            self.is_applied = True
        else:
            self.report_moved()

    def report_moved(self) -> None:
        """An earlier release than those that it serves has no need of it."""
        package = self.module.partition(".")[0]
        since = re.fullmatch(rf"{package} (\d+)", self.releases)
        found = re.match(r"\d+", str(getattr(sys.modules.get(package), "__version__", "")))
        if not (since and found and int(found[0]) < int(since[1])):
            warn(
                f"torch-ocl does not find {self.target} in this release, and so cannot "
                f"mend this: {self.reason}"
            )


PATCHES: list[Patch] = []


def _has_module(package: ModuleType, name: str) -> bool:
    """Unlike importlib's find_spec, it imports nothing on the way."""
    folders = getattr(package, "__path__", [])
    for part in name.split(".")[1:]:
        if not (spec := PathFinder.find_spec(part, folders)):
            return name in sys.modules
        folders = spec.submodule_search_locations or []
    return True


def _look_for_modules(choices: list[Patch], package: ModuleType) -> None:
    """A module that has moved would never be imported. A user's own package may share the name."""
    is_there = any(_has_module(package, choice.module) for choice in choices)
    if not is_there and any(metadata.distributions(name=package.__name__)):
        choices[-1].report_moved()


def patch(
    target: str, releases: str = "torch 2.11 and later", may_be_absent: bool = False
) -> Callable[[Replace], Replace]:
    """Decorates a function from the original at `module:path` to its replacement.

    With no path, the function takes the module, and adds to PyTorch's tables. Where releases keep
    a target in different modules, spaces separate those. The function's docstring is the reason
    that docs/patches.md gives.
    """
    modules, _, path = target.partition(":")

    def declare(replace: Replace) -> Replace:
        choices = [Patch(name, path, releases, replace, may_be_absent) for name in modules.split()]
        PATCHES.extend(choices)
        for choice in choices:
            when_imported(choice.module, choice.apply)
        when_imported(modules.partition(".")[0], functools.partial(_look_for_modules, choices))
        return replace

    return declare
