"""Which of a custom operator's kernels runs, when a library has registered one for "cuda".

Such a kernel usually calls CUDA, so it serves only an operator that has no other for our device.
"""

import functools
from typing import Any

import torch
from torch._library import custom_ops
from torch._library.utils import RegistrationHandle
from torch.library import Library

from .patches import Patches, renaming

_OURS = "PrivateUse1"
_PREFERRED = (
    _OURS,
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
    "CompositeImplicitAutograd",
)
# Each CUDA kernel that serves our device, in a library of its own so that it can be withdrawn.
_borrowed: dict[str, Library] = {}


class _NamedCuda(str):
    """A dispatch key that was reached by the name "cuda"."""


def _qualified(library: Library, op: Any) -> str:
    name = op if isinstance(op, str) else op.name()
    return name if "::" in name else f"{library.ns}::{name}"


def _withdraw(name: str, only: Library | None = None) -> None:
    if name in _borrowed and only in (None, _borrowed[name]):
        _borrowed.pop(name)._destroy()


def _has_preferred(name: str) -> bool:
    has_key = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    return torch._C._dispatch_has_kernel(name) and any(map(has_key, _PREFERRED))


def install(patches: Patches) -> None:
    key_for, register = torch._C._dispatch_key_for_device, Library.impl
    key_for_kernel = torch.library._device_type_to_key

    def marked_key_for(device_type: str) -> str:
        key = key_for(device_type)
        return _NamedCuda(key) if str(device_type) == "cuda" else key

    def distinct_key_for_kernel(device_type: str) -> str:
        """The keys of ["cuda", "ocl"] go into a set, where both must stay."""
        key = key_for_kernel(device_type)
        return _NamedCuda("CUDA") if isinstance(key, _NamedCuda) else key

    @functools.wraps(register)
    def impl(self: Library, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or self.dispatch_key or "CompositeImplicitAutograd"
        if not isinstance(key, _NamedCuda):
            if key in _PREFERRED and isinstance(op_name, str | torch._ops.OpOverload):
                _withdraw(_qualified(self, op_name))
            register(self, op_name, fn, dispatch_key, **options)
            return
        register(self, op_name, fn, "CUDA", **options)
        name = _qualified(self, op_name)
        _withdraw(name)
        if not _has_preferred(name):
            own = _borrowed[name] = Library(self.ns, "IMPL")
            register(own, op_name, fn, _OURS, **options)
            undo = functools.partial(_withdraw, name, own)
            self._registration_handles.append(RegistrationHandle(undo))

    patches.set(torch._C, "_dispatch_key_for_device", marked_key_for)
    patches.set(torch.library, "_device_type_to_key", distinct_key_for_kernel)
    patches.set(Library, "impl", impl)
    # register_autocast's rules cast only the tensors whose device has the name that it was given.
    for module in (torch.library, custom_ops):
        patches.set(module, "_cast", renaming(custom_ops._cast, "device_type"))
