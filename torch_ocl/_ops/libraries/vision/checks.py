"""What the operators ask of their arguments."""

import torch
from torch import Tensor

from ..._engines import check


def check_dtypes(op: str, **tensors: Tensor) -> torch.dtype:
    """The one floating-point dtype that the tensors have."""
    (first, dtype), *others = ((name, tensor.dtype) for name, tensor in tensors.items())
    check(dtype.is_floating_point, f"{op}: {first} must be floating-point, but is {dtype}")
    for name, other in others:
        check(
            other == dtype,
            f"{op}: {first} should have the same type as {name}, but they are {dtype} and {other}",
        )
    return dtype


def check_shape(op: str, name: str, tensor: Tensor, *sizes: int | str) -> None:
    """A letter stands for any size."""
    fits = tensor.dim() == len(sizes) and all(
        isinstance(size, str) or size == given
        for size, given in zip(sizes, tensor.shape, strict=True)
    )
    if not fits:
        wanted = ", ".join(map(str, sizes))
        raise RuntimeError(
            f"{op}: {name} should have shape as Tensor[{wanted}], but has {list(tensor.shape)}"
        )
