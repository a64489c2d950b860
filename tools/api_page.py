"""Prints docs/api.md."""

import inspect
import textwrap
from collections.abc import Iterator
from itertools import groupby
from types import ModuleType
from typing import Any

import torch_ocl
from torch_ocl import _ocl, interop, shim, testing

MODULES = {
    "torch.ocl": _ocl,
    "torch.ocl.comm": _ocl.comm,
    "torch_ocl": torch_ocl,
    "torch_ocl.shim": shim,
    "torch_ocl.interop": interop,
    "torch_ocl.testing": testing,
}
_OPENING = """# API reference

`python -m tools.api_page` writes this page from the docstrings. Other pages have the
[commands](usage.md#commands), the [settings](usage.md#settings) and the operators of
[`torch.ops.ocl`](custom.md#operators-for-language-models)."""


def members(owner: ModuleType | type) -> list[Any]:
    """A module's public functions and classes, or a class's public methods, in source order."""
    if isinstance(owner, ModuleType):
        names = owner.__all__
    else:
        names = [name for name in vars(owner) if name == "__call__" or not name.startswith("_")]
    found = filter(callable, (getattr(owner, name) for name in names))
    return sorted(found, key=lambda member: (member.__module__, inspect.getsourcelines(member)[1]))


def _signature(member: Any) -> inspect.Signature:
    """Without annotations, which each release of Python prints in its own way."""
    parameters = inspect.signature(member).parameters.values()
    return inspect.Signature(
        [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    )


def _paragraph(text: str, first: str = "", rest: str = "") -> str:
    words = " ".join(text.split())
    return textwrap.fill(
        words, 100, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _entries(member: Any, indent: str = "") -> Iterator[str]:
    yield f"{indent}- **`{member.__name__}{_signature(member)}`**"
    yield _paragraph(member.__doc__, indent + "  ", indent + "  ")
    for method in members(member) if inspect.isclass(member) else ():
        yield from _entries(method, "  ")


def page() -> str:
    lines = [_OPENING]
    for name, module in MODULES.items():
        lines += ["", f"## `{name}`", "", _paragraph(str(module.__doc__))]
        for file, group in groupby(members(module), lambda member: member.__module__):
            if module is _ocl:  # which has a file for each topic
                lines += ["", f"### {file.rpartition('._')[2].title()}"]
            lines += ["", *(line for member in group for line in _entries(member))]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
