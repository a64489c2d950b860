"""NCCL and CUDA device meshes, in terms of the backend "ocl"."""

import re

import torch.distributed as dist

from .patches import Patches, calling_module, is_part_of_torch, renaming


def install(patches: Patches) -> None:
    if not dist.is_available():
        return
    plain, has_nccl = dist.Backend.__new__, dist.is_nccl_available

    # Every way to make a group passes its backend's name through this.
    def backend(cls: type[dist.Backend], name: str) -> str:
        is_text = isinstance(name, str)
        return plain(cls, re.sub(r"(?i)\b(nccl|cuda)\b", "ocl", name) if is_text else name)

    def is_nccl_available() -> bool:
        return has_nccl() or not is_part_of_torch(calling_module())

    patches.set(dist.Backend, "__new__", staticmethod(backend))
    patches.set(dist, "is_nccl_available", is_nccl_available)
    patches.set(dist.DeviceMesh, "__init__", renaming(dist.DeviceMesh.__init__, "device_type"))
