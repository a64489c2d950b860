"""What no shim can run: Triton and CUDA extensions. Libraries must find neither, so that they take
their plain path, and a script that insists gets a clear error.
"""

import functools
import struct
import sys
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, NoReturn

import torch

from .patches import Patches


def _why_not(what: str) -> str:
    return (
        f"{what} cannot run on OpenCL, where torch-ocl's CUDA shim runs this program. Choose the "
        "plain PyTorch implementation, which most libraries also have."
    )


def _refuse(what: str, kind: type[Exception] = RuntimeError) -> Callable[..., NoReturn]:
    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise kind(_why_not(what))

    return refuse


def _forget_triton() -> None:
    for function in vars(sys.modules.get("torch.utils._triton", object)).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()


def _hide_triton(patches: Patches) -> None:
    """It then looks as if it were not installed, as with torch's CPU wheel."""
    loaded = {
        name: sys.modules.pop(name) for name in [*sys.modules] if name.split(".")[0] == "triton"
    }
    patches.on_undo(_forget_triton)
    patches.on_undo(lambda: sys.modules.update(loaded))
    _forget_triton()
    if jit := loaded.get("triton.runtime.jit"):  # for those that have imported it already
        patches.set(jit.JITFunction, "run", _refuse("A Triton kernel"))
    find = PathFinder.find_spec

    def find_others(name: str, *arguments: Any, **named: Any) -> ModuleSpec | None:
        return None if name == "triton" else find(name, *arguments, **named)

    patches.set(PathFinder, "find_spec", staticmethod(find_others))


def _has_gpu_code(path: str) -> bool:
    """By the names of its sections, which Windows has at a file's start, and ELF in a table."""
    with open(path, "rb") as file:
        names = file.read(4096)
        if names.startswith(b"\x7fELF\2\1"):
            headers, size, index = struct.unpack_from("<Q10xH2xH", names, 0x28)
            file.seek(headers + size * index + 0x18)
            start, length = struct.unpack("<QQ", file.read(16))
            file.seek(start)
            names = file.read(length)
    return b".nv_fatb" in names or b".hip_fat" in names


def _hide_extensions(patches: Patches) -> None:
    create = ExtensionFileLoader.create_module

    def create_others(loader: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        if _has_gpu_code(loader.path):
            raise ImportError(_why_not(f"The CUDA extension {spec.name}"), name=spec.name)
        return create(loader, spec)

    patches.set(ExtensionFileLoader, "create_module", create_others)


def _keep_plain_layers(patches: Patches, module: ModuleType) -> None:
    """transformers has Hugging Face's `kernels` swap layers for CUDA's, which it downloads."""
    swap = module.kernelize_layer

    def swap_on_the_cpu(*arguments: Any, device_type: Any, **named: Any) -> None:
        if device_type.type == "cpu":
            swap(*arguments, device_type=device_type, **named)

    patches.set(module, "kernelize_layer", swap_on_the_cpu)


def _download_nothing(patches: Patches, module: ModuleType) -> None:
    """This error means that there is no build for the machine, which callers allow for."""
    for name in vars(module).keys() & {"get_kernel_with_resolver", "install_kernel"}:
        patches.set(module, name, _refuse("A kernel from Hugging Face", FileNotFoundError))


def _patch_extensions(patches: Patches, module: ModuleType) -> None:
    refuse = _refuse("A CUDA extension")
    patches.set(module, "CUDAExtension", refuse)

    def unless_cuda(build: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(build)
        def checked(name: str, *args: Any, **kwargs: Any) -> Any:
            files = args[0] if args else kwargs.get("sources", ())
            files = [files] if isinstance(files, str) else files
            if (
                kwargs.get("with_cuda")
                or kwargs.get("cuda_sources")
                or any(str(f).endswith((".cu", ".cuh")) for f in files)
            ):
                refuse()
            return build(name, *args, **kwargs)

        return checked

    for name in ("load", "load_inline"):
        patches.set(module, name, unless_cuda(getattr(module, name)))
    # Every other route to the CUDA toolkit ends here.
    patches.set(module, "_join_cuda_home", refuse)


def install(patches: Patches) -> None:
    # bitsandbytes looks this up when it is imported, for its CUDA kernels.
    patches.set(torch._C, "_cuda_getCurrentRawStream", _refuse("Code that takes a raw CUDA stream"))
    _hide_triton(patches)
    _hide_extensions(patches)
    # `kernels` has had two layouts.
    for name in ("kernels._internals.layer.kernelize", "kernels.layer.kernelize"):
        patches.after_import(name, _keep_plain_layers)
    for name in ("kernels._internals.load", "kernels.utils"):
        patches.after_import(name, _download_nothing)
    patches.after_import("torch.utils.cpp_extension", _patch_extensions)
