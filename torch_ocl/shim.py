"""The CUDA shim: while it is enabled, a program written for CUDA runs on the `ocl` devices."""

import os
import threading
from collections.abc import Callable

from . import _C

__all__ = ["disable", "enable", "is_enabled"]

_lock = threading.Lock()
_undo: Callable[[], None] | None = None


def _check_visible_devices() -> None:
    """The devices are numbered as OpenCL starts."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or not _C.started() or os.environ.get("TORCH_OCL_SHIM") == "1":
        return
    count = _C.device_count()
    if visible.replace(" ", "").split(",")[:count] != [str(index) for index in range(count)]:
        raise RuntimeError(
            f"CUDA_VISIBLE_DEVICES is '{visible}', but OpenCL has started with all its devices. "
            "Enable the shim before the first use of a device, or unset the variable."
        )


def enable() -> None:
    """Remaps CUDA in every thread, and in child processes. Enabling it again changes nothing."""
    from .compat import _cuda

    global _undo
    with _lock:
        if not _undo:
            _check_visible_devices()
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
    """Whether CUDA is being remapped."""
    return _undo is not None
