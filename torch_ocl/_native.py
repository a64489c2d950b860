"""Loads the library that matches the installed torch as `torch_ocl._C`, building if need be."""

import importlib.util
import os
import sys
from pathlib import Path

from _torch_ocl_build import library, posix


def _offer_wheel_driver() -> None:
    """The extra `cpu` puts PoCL beside pyopencl's own loader, where nothing else looks."""
    if os.environ.get("TORCH_OCL_LOADER", "").strip() or os.environ.get("OCL_ICD_FILENAMES"):
        return
    vendors = posix.driver_list()
    if not (vendors.is_absolute() and not vendors.is_file()) or any(vendors.glob("*.icd")):
        return
    package = importlib.util.find_spec("pyopencl")
    if package and package.origin:
        folder = Path(package.origin).with_name(".libs")
        for loader, driver in zip(folder.glob("libOpenCL*"), folder.glob("libpocl*"), strict=False):
            os.environ.update(TORCH_OCL_LOADER=str(loader), OCL_ICD_FILENAMES=str(driver))


def _find_or_build() -> Path:
    if found := library.find():
        return found
    from _torch_ocl_build.on_demand import build_in_cache  # which is slow to import

    return build_in_cache()


def _load() -> None:
    name, path = f"{__package__}._C", _find_or_build() / library.BINDINGS
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except ImportError as error:
        raise ImportError(
            f"torch-ocl's native library does not open ({error}). Delete {path}, and run "
            f"`{library.COMMAND}`."
        ) from error
    sys.modules[name] = module


_offer_wheel_driver()
_load()
