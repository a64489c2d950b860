"""Linear algebra that is built on the factorisations."""

import torch
from torch import Tensor

from .. import _C
from ._engines import check, widened


def _cholesky_solve_helper(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = factor.mH if upper else factor
    halfway = torch.linalg.solve_triangular(lower, b, upper=False)
    return torch.linalg.solve_triangular(lower.mH, halfway, upper=True)


def linalg_matrix_exp(a: Tensor) -> Tensor:
    """Halves each matrix to a norm of at most 2, sums Taylor's series, and squares back."""
    _C.check_square(a, "linalg.matrix_exp")
    size = a.size(-1)
    if size <= 1 or not a.numel():
        return a.exp()
    x = widened(a).reshape(-1, size, size)
    norms = x.abs().sum(1, keepdim=True).amax(2, keepdim=True)
    halvings = (norms / 2).log2_().ceil_().nan_to_num_(0, 0, 0).clamp_(min=0)
    x = x * halvings.neg().exp2_()
    result = identity = torch.eye(size, dtype=x.dtype, device=x.device).expand_as(x)
    for degree in range(24 if norms.dtype == torch.float64 else 15, 0, -1):
        result = torch.baddbmm(identity, x, result, alpha=1 / degree)
    for done in range(int(halvings.max())):
        result = (result @ result).where(halvings > done, result)
    return result.view(a.shape).to(a.dtype)


def linalg_lstsq(
    a: Tensor, given: Tensor, cutoff: float | None, driver: str | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`gels` assumes full rank and takes a QR. The others take an SVD, and differ in outputs."""
    name = "torch.linalg.lstsq"
    check(a.dim() >= 2, f"{name}: input must have at least 2 dimensions.")
    check(given.dim() >= 1, f"{name}: other must have at least 1 dimension.")
    check(
        a.dtype == given.dtype,
        f"{name}: Expected input and other to have the same dtype, but got {a.dtype} and "
        f"{given.dtype}",
    )
    check(
        0 <= a.dim() - given.dim() <= 1,
        f"{name}: input.dim() must be greater or equal to other.dim() and (input.dim() - "
        "other.dim()) <= 1",
    )
    driver = (driver or "gelsy").lower()
    check(
        driver in ("gels", "gelsy", "gelsd", "gelss"),
        f"{name}: parameter `driver` should be one of (gels, gelsy, gelsd, gelss)",
    )
    is_vector = given.dim() == 1 or given.shape == a.shape[:-1]
    b = given.unsqueeze(-1) if is_vector else given
    rows, columns = a.shape[-2:]
    check(
        b.size(-2) == rows,
        f"{name}: input.size(-2) should match other.size({-1 if is_vector else -2})",
    )

    values, rank = a.real.new_empty(0), a.new_empty(0, dtype=torch.long)
    if driver != "gels":
        u, values, vh = torch.linalg.svd(a, full_matrices=False)
        epsilon = torch.finfo(a.dtype).eps
        cutoff = (
            epsilon * max(rows, columns) if cutoff is None else cutoff if cutoff >= 0 else epsilon
        )
        kept = values > cutoff * values[..., :1]
        rank = kept.sum(-1)
        x = vh.mH @ (u.mH @ b * values.reciprocal().where(kept, 0).unsqueeze(-1))
    elif rows >= columns:
        q, r = torch.linalg.qr(a)
        x = torch.linalg.solve_triangular(r, q.mH @ b, upper=True)
    else:
        q, r = torch.linalg.qr(a.mH)
        x = q @ torch.linalg.solve_triangular(r.mH, b, upper=False)
    residuals = values.new_empty(0)
    if rows > columns and driver != "gelsy" and (rank == columns).all():
        residuals = (b - a @ x).abs().square_().sum(-2)
    return (
        x.squeeze(-1) if is_vector else x,
        residuals,
        rank,
        values.new_empty(0) if driver == "gelsy" else values,
    )


def trace(a: Tensor) -> Tensor:
    check(a.dim() == 2, f"trace: expected a matrix, but got tensor with dim {a.dim()}")
    return a.diagonal().sum()
