"""Refuses the operators that PyTorch offers to every device, but which read data on the host."""

from collections.abc import Callable
from typing import NoReturn

import torch


def __getattr__(name: str) -> Callable[..., NoReturn]:
    def refuse(*_arguments: object) -> NoReturn:
        raise NotImplementedError(
            f"PyTorch's aten::{name} takes only CPU tensors. Call .cpu() first."
        )

    if name.startswith("__") or not hasattr(torch.ops.aten, name):
        raise AttributeError(name)
    return refuse
