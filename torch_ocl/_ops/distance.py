"""Distances between all pairs of points."""

import math

import torch
from torch import Tensor

from ._engines import check, floating, fused_sum

# For each p: a coordinate's term, the finish, and a coordinate's slope given the distance x3.
_SIGN = "(truth(x0 > x1) - truth(x0 < x1))"
_NORMS = {
    0: ("x0 - x1 != x0 - x1 ? x0 - x1 : truth(x0 != x1)", "total", "(vec)0"),
    1: ("fabs(x0 - x1)", "total", _SIGN),
    2: ("(x0 - x1) * (x0 - x1)", "square_root(total)", "x3 == 0 ? (vec)0 : (x0 - x1) / x3"),
    math.inf: ("fabs(x0 - x1)", "total", f"{_SIGN} * truth(ROUND(T3, fabs(x0 - x1)) == x3)"),
}
_ANY_NORM = (
    "pow(fabs(x0 - x1), p)",
    "pow(total, 1 / p)",
    f"x3 == 0 || x0 == x1 ? (vec)0 : {_SIGN} * pow(fabs(x0 - x1) / x3, p - 1)",
)


def _cdist_forward(a: Tensor, b: Tensor, p: float, _mode: int | None = None) -> Tensor:
    check(min(a.dim(), b.dim()) >= 2, "cdist only supports at least 2D tensors")
    check(
        a.size(-1) == b.size(-1),
        f"X1 and X2 must have the same number of columns. X1: {a.size(-1)} X2: {b.size(-1)}",
    )
    check(
        floating(a) == b.dtype,
        f"cdist: expected X1 and X2 to have the same dtype, but got {a.dtype} and {b.dtype}",
    )
    check(p >= 0, "cdist only supports non-negative p values")
    term, finish, _ = _NORMS.get(p, _ANY_NORM)
    return fused_sum(
        term, -1, a.unsqueeze(-2), b.unsqueeze(-3), finish=finish, p=p, largest=p == math.inf
    )


def _cdist_backward(grad: Tensor, a: Tensor, b: Tensor, p: float, distances: Tensor) -> Tensor:
    operands = a.unsqueeze(-2), b.unsqueeze(-3), grad.unsqueeze(-1), distances.unsqueeze(-1)
    return fused_sum(f"x2 * ({_NORMS.get(p, _ANY_NORM)[2]})", -2, *operands, p=p)


def _pairs(points: Tensor) -> tuple[Tensor, ...]:
    return torch.triu_indices(len(points), len(points), 1, device=points.device).unbind()


def _pdist_forward(points: Tensor, p: float) -> Tensor:
    return _cdist_forward(points, points, p)[_pairs(points)]


def _pdist_backward(grad: Tensor, points: Tensor, p: float, distances: Tensor) -> Tensor:
    halves = points.new_zeros(2, len(points), len(points))
    rows, columns = _pairs(points)
    halves[:, rows, columns] = torch.stack([grad, distances])
    grads, lengths = halves + halves.mT
    return _cdist_backward(grads, points, points, p, lengths)
