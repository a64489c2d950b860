"""Tells a program that uses the device from one that merely has torch-ocl installed."""

import torch

from .. import _C


def is_in_use() -> bool:
    """Whether the program has touched the device, or the shim has it stand for CUDA."""
    return _C.started() or torch.device("cuda").type == "ocl"


# What torch.compiler.assume_constant_result does, without its slow import.
vars(is_in_use)["_dynamo_marked_constant"] = True
