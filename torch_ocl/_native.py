"""Loads the library that matches the installed torch as `torch_ocl._C`, building if need be."""

import importlib.util
import sys
from pathlib import Path

from _torch_ocl_build import library
from _torch_ocl_build.system import host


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


host.offer_wheel_driver()
_load()
