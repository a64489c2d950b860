"""PyTorch on OpenCL. Importing this package adds the `ocl` device, and `torch.ocl`."""

import atexit

import torch

try:
    from . import _C
except ImportError as error:
    raise ImportError(
        f"torch-ocl's native library is missing, or was not built for torch {torch.__version__}. "
        f"Run `make build` in its checkout. ({error})"
    ) from error

from . import _ocl, _ops, _printing  # noqa: F401

__version__ = "0.1.0"
__all__ = ["__version__"]

torch.utils.rename_privateuse1_backend("ocl")
torch._register_device_module("ocl", _ocl)
torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
_printing.install()
atexit.register(_C.drain)
