"""The forms and pieces of batch norm that compilers and SyncBatchNorm call."""

import torch
from torch import Tensor

from ._engines import other_dims, widened

Optional = Tensor | None

_native_batch_norm_legit = torch.native_batch_norm


def _batch_norm_with_update(
    x: Tensor,
    weight: Optional,
    bias: Optional,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    results = torch.native_batch_norm(x, weight, bias, mean, variance, True, momentum, eps)
    return *results, x.new_empty(0, dtype=torch.uint8)


def batch_norm_backward(*arguments: object) -> tuple[Tensor, ...]:
    return torch.ops.aten.native_batch_norm_backward(*arguments[:-1])  # all but cuDNN's reserve


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.view(-1, *[1] * (x.dim() - 2))


def _centred(x: Tensor, mean: Tensor) -> Tensor:
    return widened(x) - _per_channel(mean, x)


def _follow(running: Optional, value: Tensor, momentum: float) -> None:
    if running is not None:
        running.copy_(widened(running).lerp(value, momentum))


def batch_norm_update_stats(
    x: Tensor, running_mean: Optional, running_variance: Optional, momentum: float
) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(widened(x), other_dims(x, 1), correction=0)
    _follow(running_mean, mean, momentum)
    count = x.numel() // max(x.size(1), 1)
    _follow(running_variance, variance * count / (count - 1), momentum)
    return mean, variance


def batch_norm_stats(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(widened(x), other_dims(x, 1), correction=0)
    return mean, variance.add_(eps).rsqrt_()


def batch_norm_gather_stats(
    _x: Tensor,
    means: Tensor,
    scales: Tensor,
    running_mean: Optional,
    running_variance: Optional,
    momentum: float,
    eps: float,
    given: Tensor | int,
) -> tuple[Tensor, Tensor]:
    """Merges each process's row of means and reciprocal deviations."""
    counts = given.to(means) if isinstance(given, Tensor) else means.new_full((len(means),), given)
    total = counts.sum()
    mean = counts @ means / total
    squares = counts @ (scales.pow(-2) - eps + (means - mean).square())
    _follow(running_mean, mean, momentum)
    _follow(running_variance, squares / (total - 1), momentum)
    return mean, (squares / total + eps).rsqrt_()


batch_norm_gather_stats_with_counts = batch_norm_gather_stats


def batch_norm_elemt(
    x: Tensor, weight: Optional, bias: Optional, mean: Tensor, scale: Tensor, _eps: float
) -> Tensor:
    out = _centred(x, mean).mul_(_per_channel(scale if weight is None else scale * weight, x))
    return (out if bias is None else out.add_(_per_channel(bias, x))).to(x.dtype)


def batch_norm_backward_reduce(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Optional,
    for_input: bool,
    for_weight: bool,
    for_bias: bool,
) -> tuple[Optional, ...]:
    plain = grad.sum(other_dims(x, 1), dtype=mean.dtype)
    centred = _centred(x, mean).mul_(grad).sum(other_dims(x, 1))
    dtype = (mean if weight is None else weight).dtype
    return (
        plain if for_input else None,
        centred if for_input else None,
        (centred * scale).to(dtype) if for_weight else None,
        plain.to(dtype, copy=True) if for_bias else None,
    )


def batch_norm_backward_elemt(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Optional,
    plain: Tensor,
    centred: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.sum()
    explained = _centred(x, mean).mul_(_per_channel(centred / total * scale.square(), x))
    rest = grad - explained.add_(_per_channel(plain / total, x))
    return rest.mul_(_per_channel(scale if weight is None else scale * weight, x)).to(x.dtype)
