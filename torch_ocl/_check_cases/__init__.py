"""What `python -m torch_ocl check` compares with the CPU.

Between them, the small cases reach every kernel, in sizes that a simulator can run.
"""

import importlib
import pkgutil

from .case import Case
from .dense import LARGE

__all__ = ["LARGE", "SMALL", "Case"]

SMALL: dict[str, Case] = {}
for _module in pkgutil.iter_modules(__path__):
    SMALL |= getattr(importlib.import_module(f".{_module.name}", __name__), "SMALL", {})
