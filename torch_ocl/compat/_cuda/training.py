"""Mixed precision, checkpoints and the profiler, where PyTorch compares a name with "cuda"."""

from typing import Any

import torch
from torch import serialization

from .patches import Patches, renaming

_BEFORE_CUDA = 19  # among torch.load's ways of placing a storage
_KEPT: list[object] = []


def _restore_from_cuda(storage: Any, location: str) -> Any:
    if location.partition(":")[0] != "cuda":
        return None
    return serialization.default_restore_location(storage, "ocl" + location.removeprefix("cuda"))


def _patch_autocast_state(patches: Patches) -> None:
    """With no device named, these mean CUDA."""
    is_enabled, set_enabled = torch.is_autocast_enabled, torch.set_autocast_enabled

    def is_autocast_enabled(device_type: str = "ocl") -> bool:
        return is_enabled(device_type)

    def set_autocast_enabled(*args: Any, **kwargs: Any) -> None:
        if len(args) + len(kwargs) == 1:
            args = ("ocl", *args)
        set_enabled(*args, **kwargs)

    def get_autocast_gpu_dtype() -> torch.dtype:
        return torch.get_autocast_dtype("ocl")

    def set_autocast_gpu_dtype(dtype: torch.dtype) -> None:
        torch.set_autocast_dtype("ocl", dtype)

    for function in (
        is_autocast_enabled,
        set_autocast_enabled,
        get_autocast_gpu_dtype,
        set_autocast_gpu_dtype,
    ):
        patches.set(torch, function.__name__, function)
    # TorchScript knows its builtins by their id, so this one must outlive the patch.
    _KEPT.append(is_autocast_enabled)
    torch.jit._builtins._register_builtin(is_autocast_enabled, "aten::is_autocast_enabled")


def install(patches: Patches) -> None:
    for owner, parameter in (
        (torch.autocast, "device_type"),
        (torch.amp.GradScaler, "device"),
        (torch.autograd.profiler.profile, "use_device"),
    ):
        patches.set(owner, "__init__", renaming(vars(owner)["__init__"], parameter))
    patches.set(torch.amp, "custom_fwd", renaming(torch.amp.custom_fwd, "device_type"))
    _patch_autocast_state(patches)

    serialization.register_package(_BEFORE_CUDA, lambda _: None, _restore_from_cuda)
    [entry] = [e for e in serialization._package_registry if e[2] is _restore_from_cuda]
    patches.on_undo(lambda: serialization._package_registry.remove(entry))
