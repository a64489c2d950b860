"""PyTorch on OpenCL. Importing this package adds the `ocl` device, and `torch.ocl`."""

import atexit
import sys
import warnings
from pathlib import Path

import torch

from _torch_ocl_build import environment as _environment
from _torch_ocl_build.system import host as _host

if _other := _environment.other_accelerator():
    warnings.warn(
        f"This PyTorch has a working {_other} device, and a process has only one accelerator. With "
        f"torch-ocl imported, torch.accelerator means ocl, and backward passes on {_other} may "
        "fail.",
        stacklevel=2,
    )

from . import _native  # noqa: F401

# isort: split
from . import (
    _C,
    _compiler,
    _distributed,
    _ocl,
    _ops,  # noqa: F401
    compat,  # noqa: F401
    shim,
)
from ._elementwise import Elementwise, elementwise
from ._kernel import Kernel, LocalMemory

__version__ = "0.3.0"
__all__ = [
    "Elementwise",
    "Kernel",
    "LocalMemory",
    "__version__",
    "elementwise",
    "library_path",
    "shim",
]


def library_path() -> str:
    """The library that adds the device and its C++ operators to any program that has libtorch."""
    return str(Path(_C.__file__).with_name(_host.CORE))


def load_ipython_extension(_shell: object) -> None:
    """`%load_ext torch_ocl` enables the CUDA shim in a notebook."""
    shim.enable()


def unload_ipython_extension(_shell: object) -> None:
    shim.disable()


def _settle() -> None:
    """Waits for the work that is left. An error that nothing has raised yet fails the process."""
    if not _C.started() or _C.in_bad_fork():
        return
    _C.wait_for_autograd()
    _C.drain()
    try:
        _C.raise_pending_faults()
    except RuntimeError as error:
        _C.exit_with_failure()
        print(f"RuntimeError, found as the program ended: {error}", file=sys.stderr)


torch.utils.rename_privateuse1_backend("ocl")
if (_seed := getattr(vars(torch).pop("ocl", None), "seed", None)) is not None:  # a placeholder's
    _ocl.manual_seed_all(_seed)
torch._register_device_module("ocl", _ocl)
torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
_compiler.install()
atexit.register(_settle)
_distributed.install()
if _environment.wants_shim():
    shim.enable()
