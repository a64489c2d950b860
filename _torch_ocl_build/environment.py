"""What decides whether torch-ocl and its shim load. It is asked before `torch_ocl` is imported."""

import os
import warnings


def other_accelerator() -> str | None:
    """The name of a device of PyTorch's own that works here."""
    import torch

    # Unlike is_available(), the count does not start CUDA, which would break a later fork.
    if torch.backends.cuda.is_built() and torch.cuda.device_count():
        return "ROCm" if torch.version.hip else "CUDA"
    if torch.xpu._is_compiled() and torch.xpu.device_count():
        return "XPU"
    return "MPS" if torch.backends.mps.is_available() else None


def switch(variable: str, default: bool) -> bool:
    value = os.environ.get(variable, "").strip().lower()
    if value not in ("", "0", "1"):
        warnings.warn(f"{variable} is '{value}', but must be 0 or 1. It is ignored.", stacklevel=2)
    return {"0": False, "1": True}.get(value, default)


def wants_shim() -> bool:
    return switch("TORCH_OCL_SHIM", False)
