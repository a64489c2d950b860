"""The CUDA shim: while it is enabled, a program written for CUDA runs on the `ocl` devices."""

import os
import threading
from collections.abc import Callable

__all__ = ["disable", "enable", "is_enabled"]

_lock = threading.Lock()
_undo: Callable[[], None] | None = None


def enable() -> None:
    """Remaps CUDA in every thread, and in child processes. Enabling it again changes nothing."""
    from .compat import _cuda

    global _undo
    with _lock:
        _undo = _undo or _cuda.apply().undo
        os.environ["TORCH_OCL_SHIM"] = "1"


def disable() -> None:
    """Gives the name CUDA back. Tensors stay where they are."""
    global _undo
    with _lock:
        if _undo:
            _undo()
        _undo = None
        os.environ.pop("TORCH_OCL_SHIM", None)


def is_enabled() -> bool:
    return _undo is not None
