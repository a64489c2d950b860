"""Binary cross-entropy and the margin losses."""

import torch
from torch import Tensor

from .. import _C
from ._engines import MEAN, Pointwise, check, check_later, dtype_name, fused_sum, reduced, widened

_BINARY = Pointwise("x y", "(y - 1) * maximum(log1p(-x), -100) - y * maximum(log(x), -100)")
_BINARY_SLOPE = Pointwise("x y dy", "dy * (x - y) / maximum((1 - x) * x, K(1e-12))")


def binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    check(x.dtype == target.dtype, f"Found dtype {target.dtype} but expected {x.dtype}")
    for name, given in (("input", x), ("target", target)):
        check_later(
            (given >= 0) & (given <= 1), f"all elements of {name} should be between 0 and 1"
        )
    losses = _BINARY(widened(x), target.reshape(x.shape))
    return reduced(losses if weight is None else losses.mul_(weight), reduction).to(x.dtype)


def binary_cross_entropy_backward(
    grad: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    grad = widened(grad) / (x.numel() if reduction == MEAN else 1)
    return _BINARY_SLOPE(x, target.reshape(x.shape), grad if weight is None else grad * weight)


def _per_sample(grad: Tensor, scores: Tensor, reduction: int) -> Tensor:
    return widened(grad).reshape(-1, 1) / (scores.numel() if reduction == MEAN else scores.size(1))


def _margins(
    x: Tensor, target: Tensor, p: float, margin: float, weight: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | int]:
    """By how much each wrong class comes too close; the targets; and their weights."""
    check(p in (1, 2), "only p == 1 and p == 2 supported")
    _C.check_margins(x, target, weight)
    scores = torch.atleast_2d(widened(x))
    check(target.dtype == torch.long, f"expected scalar type Long but found {dtype_name(target)}")
    chosen = target.reshape(-1, 1)
    margins = (margin - scores.gather(1, chosen) + scores).relu_().scatter_(1, chosen, 0)
    return margins, chosen, 1 if weight is None else weight.take(chosen)


def multi_margin_loss(
    x: Tensor, target: Tensor, p: float, margin: float, weight: Tensor | None, reduction: int
) -> Tensor:
    margins, _, weights = _margins(x, target, p, margin, weight)
    return reduced((margins**p * weights).mean(1).view(target.shape), reduction).to(x.dtype)


def multi_margin_loss_backward(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    p: float,
    margin: float,
    weight: Tensor | None,
    reduction: int,
) -> Tensor:
    margins, chosen, weights = _margins(x, target, p, margin, weight)
    slopes = (margins.sign() if p == 1 else 2 * margins) * weights
    slopes.scatter_(1, chosen, -slopes.sum(1, keepdim=True))
    return (slopes * _per_sample(grad, margins, reduction)).view(x.shape).to(x.dtype)


def _label_pairs(x: Tensor, target: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
    """The operands of a sum over [sample, label, class]; the labels; and which classes are one."""
    _C.check_labels(x, target)
    scores, labels = torch.atleast_2d(widened(x), target)
    check_later((labels >= -1) & (labels < scores.size(1)), "a target is out of range")
    used = (labels >= 0).cumprod(1)  # a row's labels end at its first -1
    labels = (labels * used).clamp_(max=scores.size(1) - 1)
    is_label = torch.zeros_like(used).scatter_add_(1, labels, used) > 0
    by_label = scores.gather(1, labels)[..., None], used[..., None]
    return [*by_label, scores[:, None], is_label[:, None]], labels, is_label


_PAIR_COUNTS = "x1 != 0 && x3 == 0 && 1 - x0 + x2 > 0"


def multilabel_margin_loss_forward(
    x: Tensor, target: Tensor, reduction: int
) -> tuple[Tensor, Tensor]:
    operands, _, is_label = _label_pairs(x, target)
    losses = fused_sum(f"{_PAIR_COUNTS} ? 1 - x0 + x2 : (vec)0", 2, *operands).mean(1)
    loss = reduced(losses.view(x.shape[:-1]), reduction)
    return loss.to(x.dtype), is_label.view(target.shape).to(x.dtype)


def multilabel_margin_loss_backward(
    grad: Tensor, x: Tensor, target: Tensor, reduction: int, _is_label: Tensor
) -> Tensor:
    operands, labels, _ = _label_pairs(x, target)
    by_class, by_label = (fused_sum(f"truth({_PAIR_COUNTS})", dim, *operands) for dim in (1, 2))
    slopes = by_class.scatter_add_(1, labels, -by_label)
    return (slopes * _per_sample(grad, slopes, reduction)).view(x.shape).to(x.dtype)
