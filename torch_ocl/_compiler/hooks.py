"""Joins Inductor through its hooks. The rest is in torch_ocl/compat."""

import functools
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._decomp.decompositions import upsample_compute_output_size
from torch._inductor.codegen import common

from . import eager
from .scheduling import DeviceCode, Scheduling, Wrapper

_UPSAMPLINGS = (
    "nearest1d",
    "nearest2d",
    "nearest3d",
    "linear1d",
    "bilinear2d",
    "bicubic2d",
    "trilinear3d",
)


def _keep_upsampling_whole() -> None:
    """Tracing takes it apart before autograd sees it, which turns its gradient into scatters."""
    key = torch._C.DispatchKey.AutogradPrivateUse1

    def with_sizes(plain: Any, x: torch.Tensor, size: Any, *others: Any) -> torch.Tensor:
        *options, factors = others
        size = upsample_compute_output_size(x.size(), size, factors)
        return plain(x, size, *options, *(factors or ()))

    def whole(plain: Any, x: torch.Tensor, size: Any, *others: Any) -> torch.Tensor:
        if all(isinstance(n, int) for n in (*x.shape, *size)):
            return plain._op_dk(torch._C.DispatchKey.Autograd, x, size, *others)
        return decomposition_table[plain](x, size, *others)  # its gradient takes no symbolic sizes

    for kind in _UPSAMPLINGS:
        op = getattr(torch.ops.aten, f"upsample_{kind}")
        op.default.py_impl(key)(functools.partial(whole, op.default))
        op.vec.py_impl(key)(functools.partial(with_sizes, op.default))


def install() -> None:
    common.register_backend_for_device(
        "ocl", Scheduling, Wrapper, device_custom_pass=eager.KeepEager()
    )
    common.register_device_op_overrides("ocl", DeviceCode())
    _keep_upsampling_whole()
