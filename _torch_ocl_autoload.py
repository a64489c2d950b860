"""What `import torch` calls, through the `torch.backends` entry point.

It lives outside the package, since importing that is what registers the device.
"""

import sys
import warnings

from _torch_ocl_build.environment import other_accelerator, switch, wants_shim


def _is_wanted() -> bool:
    from importlib.metadata import entry_points

    if not switch("TORCH_OCL_AUTOLOAD", True) or other_accelerator():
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
