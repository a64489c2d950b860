"""Clear errors for what no shim can run: Triton kernels and CUDA extensions."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torch

from .patches import Patches


def _refuse(what: str) -> Callable[..., NoReturn]:
    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise RuntimeError(
            f"{what} cannot run on OpenCL, where torch-ocl's CUDA shim runs this program. Choose "
            "the plain PyTorch implementation, which most libraries also have."
        )

    return refuse


def _patch_triton(patches: Patches, module: ModuleType) -> None:
    patches.set(module.JITFunction, "run", _refuse("A Triton kernel"))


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
    patches.after_import("triton.runtime.jit", _patch_triton)
    patches.after_import("torch.utils.cpp_extension", _patch_extensions)
