"""The CUDA shim: while it is enabled, a program written for CUDA runs on the `ocl` devices."""

import os
import threading

import torch

from .. import _C
from . import _cuda_module, _distributed, _foreign, _tensors, _training
from ._patches import Patches

__all__ = ["disable", "enable", "is_enabled"]

_lock = threading.Lock()
_patches = Patches()


def _rename_devices(patches: Patches) -> None:
    _C.read_cuda_as_ocl(True)
    patches.on_undo(lambda: _C.read_cuda_as_ocl(False))
    if torch.device("cuda").type != "ocl":
        raise RuntimeError(
            "The CUDA shim cannot redirect device names in this build of torch "
            f"{torch.__version__}. "
            'Write "ocl" in place of "cuda".'
        )


def enable() -> None:
    """Remaps CUDA in every thread, and in child processes. Enabling it again changes nothing."""
    with _lock:
        if _patches:
            return
        try:
            _rename_devices(_patches)
            for part in (_cuda_module, _tensors, _training, _distributed, _foreign):
                part.install(_patches)
        except BaseException:
            _patches.undo()
            raise
        os.environ["TORCH_OCL_SHIM"] = "1"


def disable() -> None:
    """Gives the name CUDA back. Tensors stay where they are."""
    with _lock:
        _patches.undo()
        os.environ.pop("TORCH_OCL_SHIM", None)


def is_enabled() -> bool:
    return bool(_patches)
