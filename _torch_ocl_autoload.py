"""What `import torch` calls, through the `torch.backends` entry point.

It lives outside the package, since importing that is what registers the device.
"""

import os
import sys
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


def _switch(variable: str, default: bool) -> bool:
    value = os.environ.get(variable, "").strip().lower()
    if value not in ("", "0", "1"):
        warnings.warn(f"{variable} is '{value}', but must be 0 or 1. It is ignored.", stacklevel=2)
    return {"0": False, "1": True}.get(value, default)


def _is_wanted() -> bool:
    from importlib.metadata import entry_points

    if not _switch("TORCH_OCL_AUTOLOAD", True) or other_accelerator():
        return False
    # PyTorch has one private device, and another backend would fail to import without it.
    return all(point.module == __name__ for point in entry_points(group="torch.backends"))


def load() -> None:
    """Never raises, which would break `import torch`, and never builds."""
    if "torch_ocl" in sys.modules:
        return  # it is importing torch, and carries on from there
    try:
        if not (wants_shim() or _is_wanted()):
            return
        from _torch_ocl_build import library

        if library.find():
            import torch_ocl  # noqa: F401
        elif wants_shim():
            raise ImportError(f"its shim needs a build for this torch. Run `{library.COMMAND}`.")
        else:
            from _torch_ocl_build import placeholder

            placeholder.install()
    except Exception as error:
        warnings.warn(
            f"torch-ocl did not load: {error} Set TORCH_OCL_AUTOLOAD=0 to silence this.",
            stacklevel=2,
        )


def wants_shim() -> bool:
    return _switch("TORCH_OCL_SHIM", False)
