"""Reads the installed torch's version and RegistrationDeclarations.h, without importing it."""

import importlib.util
import json
import re
from dataclasses import dataclass
from pathlib import Path

_LINE = re.compile(r"(?P<returns>.+?) ?\w+\((?P<parameters>.*)\); // (?P<facts>\{.*\})")


@dataclass(frozen=True)
class Declaration:
    """One aten overload."""

    schema: str
    returns: str
    parameters: tuple[tuple[str, str], ...]  # C++ type and name
    needs_backend: bool

    @property
    def name(self) -> str:
        """Such as `add.out`."""
        return self.schema.removeprefix("aten::").partition("(")[0]


def torch_folder() -> Path:
    """Where torch is installed, without importing it."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("torch-ocl needs PyTorch: install it first")
    return Path(spec.origin).parent


def torch_version() -> tuple[str, str]:
    """Its version, with any local part such as `+cpu`, and its commit."""
    facts: dict[str, str] = {}
    exec((torch_folder() / "version.py").read_bytes(), facts)
    return facts["__version__"], facts["git_version"]


def read_declarations() -> list[Declaration]:
    header = torch_folder() / "include/ATen/RegistrationDeclarations.h"
    declarations = []
    for match in filter(None, map(_LINE.fullmatch, header.read_text("utf-8").splitlines())):
        facts = json.loads(match["facts"])
        # A comma inside a template's brackets has no space after it.
        parameters = (text.rpartition(" ") for text in match["parameters"].split(", ") if text)
        declarations.append(
            Declaration(
                facts["schema"],
                match["returns"],
                tuple((kind, name) for kind, _, name in parameters),
                needs_backend=facts["dispatch"] == "True" and facts["default"] == "False",
            )
        )
    return declarations
