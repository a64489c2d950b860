"""Matrix products that reshape or convert their way to an ordinary one."""

import torch
from torch import Tensor

from ._engines import check, math_type


def addbmm(addend: Tensor, a: Tensor, b: Tensor, beta: complex, alpha: complex) -> Tensor:
    """The batch joins the summed dimension."""
    check(a.dim() == 3, "batch1 must be a 3D tensor")
    check(b.dim() == 3, "batch2 must be a 3D tensor")
    check(
        len(a) == len(b),
        f"batch1 and batch2 must have same number of batches, got {len(a)} and {len(b)}",
    )
    check(
        a.size(2) == b.size(1),
        f"Incompatible matrix sizes for bmm ({a.size(1)}x{a.size(2)} and {b.size(1)}x{b.size(2)})",
    )
    return torch.addmm(
        addend, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha
    )


def addbmm_(addend: Tensor, a: Tensor, b: Tensor, beta: complex, alpha: complex) -> Tensor:
    result = addbmm(addend, a, b, beta, alpha)
    return addend.resize_as_(result).copy_(result)  # it grows, as on the CPU


def _converted(dtype: torch.dtype, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    check(a.dtype == b.dtype, f"input dtypes must be the same, but got {a.dtype} and {b.dtype}")
    check(
        dtype in (a.dtype, math_type(a.dtype)),
        "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs",
    )
    return a.to(dtype), b.to(dtype)


def mm(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.mm(*_converted(dtype, a, b))


def bmm(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.bmm(*_converted(dtype, a, b))


def addmm(
    addend: Tensor, a: Tensor, b: Tensor, dtype: torch.dtype, beta: float, alpha: float
) -> Tensor:
    return torch.addmm(addend.to(dtype), *_converted(dtype, a, b), beta=beta, alpha=alpha)


def baddbmm(
    addend: Tensor, a: Tensor, b: Tensor, dtype: torch.dtype, beta: float, alpha: float
) -> Tensor:
    return torch.baddbmm(addend.to(dtype), *_converted(dtype, a, b), beta=beta, alpha=alpha)


def _int_mm(a: Tensor, b: Tensor) -> Tensor:
    check(
        a.dtype in (torch.int8, torch.uint8) and b.dtype == torch.int8,
        f"_int_mm: expected 8-bit integers, but got {a.dtype} and {b.dtype}",
    )
    return a.int().mm(b.int())


def _compute_linear_combination(
    x: Tensor, coefficients: Tensor, out: Tensor | None = None
) -> Tensor:
    """PyTorch adds to what `out` holds."""
    result = torch.tensordot(coefficients.to(x.dtype), x, 1)
    return result if out is None else result.add_(out)
