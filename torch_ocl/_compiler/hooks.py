"""Joins Inductor through its hooks. The rest is in torch_ocl/compat."""

from torch._inductor.codegen import common

from . import eager
from .scheduling import DeviceCode, Scheduling, Wrapper


def install() -> None:
    common.register_backend_for_device(
        "ocl", Scheduling, Wrapper, device_custom_pass=eager.KeepEager()
    )
    common.register_device_op_overrides("ocl", DeviceCode())
