"""Offers torch_ocl/_flash_attn as the package flash_attn, to imports and to importlib.metadata."""

import importlib.util
import re
import sys
from collections.abc import Iterator
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from .patches import Patches

_NAME = "flash_attn"
_FOLDER = Path(__file__).parents[2] / "_flash_attn"


def _another_serves() -> bool:
    """A package that needs CUDA's extension cannot, nor the folder of release 4's CUDA code."""
    spec = PathFinder.find_spec(_NAME)
    if not (spec and spec.origin):
        return False
    files = Path(spec.origin), Path(spec.origin).with_name("flash_attn_interface.py")
    texts = (file.read_bytes() for file in files if file.is_file())
    return not any(re.search(rb"flash_attn(_\d)?_cuda", text) for text in texts)


class _Distribution(metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        from ..._flash_attn import __version__

        described = f"Metadata-Version: 2.1\nName: flash-attn\nVersion: {__version__}\n"
        return {"METADATA": described, "top_level.txt": _NAME}.get(filename)

    def locate_file(self, path: Any) -> Any:
        return _FOLDER.parent / path


class _Finder(metadata.DistributionFinder):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != _NAME or _another_serves():
            return None
        return importlib.util.spec_from_file_location(name, _FOLDER / "__init__.py")

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        name = getattr(context, "name", None) or _NAME
        if re.sub("[-.]", "_", name.lower()) == _NAME and not _another_serves():
            yield _Distribution()


def install(patches: Patches) -> None:
    finder = _Finder()
    sys.meta_path.insert(0, finder)

    def withdraw() -> None:
        sys.meta_path.remove(finder)
        if getattr(sys.modules.get(_NAME), "__path__", None) == [str(_FOLDER)]:
            for name in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
                del sys.modules[name]

    patches.on_undo(withdraw)
