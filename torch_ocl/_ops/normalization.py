"""Weight norm, and the forms and pieces of batch norm that compilers and SyncBatchNorm call."""

import torch
from torch import Tensor

from ._engines import widened
from ._register import composed

Optional = Tensor | None


def _others(x: Tensor, dim: int) -> list[int]:
    return [d for d in range(x.dim()) if d != dim % x.dim()]


def _sum_but(x: Tensor, dim: int) -> Tensor:
    return x.sum(_others(x, dim), keepdim=True) if x.dim() > 1 else x


@composed("_weight_norm_interface")
def weight_norm(direction: Tensor, length: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    norms = _sum_but(widened(direction).square(), dim).sqrt()
    scaled = direction * (length.reshape(norms.shape) / norms)
    return scaled.to(direction.dtype), norms.view(length.shape)


@composed("_weight_norm_interface_backward")
def weight_norm_backward(
    grad: Tensor, direction: Tensor, length: Tensor, norms: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    along = _sum_but(widened(grad) * direction, dim)
    norms = norms.reshape(along.shape)
    along /= norms
    across = (grad - direction * (along / norms)) * (length.reshape(along.shape) / norms)
    return across.to(direction.dtype), along.view(length.shape).to(length.dtype)


composed("_native_batch_norm_legit.out")(torch.native_batch_norm)


@composed("_batch_norm_with_update", "_batch_norm_with_update.out")
def with_update(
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


@composed("batch_norm_backward")
def backward(*arguments: object) -> tuple[Tensor, ...]:
    return torch.ops.aten.native_batch_norm_backward(*arguments[:-1])  # all but cuDNN's reserve


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.view(-1, *[1] * (x.dim() - 2))


def _follow(running: Optional, value: Tensor, momentum: float) -> None:
    if running is not None:
        running.copy_(widened(running).lerp(value, momentum))


@composed("batch_norm_update_stats")
def update_stats(
    x: Tensor, running_mean: Optional, running_variance: Optional, momentum: float
) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(widened(x), _others(x, 1), correction=0)
    _follow(running_mean, mean, momentum)
    count = x.numel() // max(x.size(1), 1)
    _follow(running_variance, variance * count / (count - 1), momentum)
    return mean, variance


@composed("batch_norm_stats")
def stats(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(widened(x), _others(x, 1), correction=0)
    return mean, variance.add_(eps).rsqrt_()


@composed("batch_norm_gather_stats", "batch_norm_gather_stats_with_counts")
def gather_stats(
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
    counts = (
        given.to(means.dtype) if isinstance(given, Tensor) else means.new_full((len(means),), given)
    )
    total = counts.sum()
    mean = counts @ means / total
    squares = counts @ (scales.pow(-2) - eps + (means - mean).square())
    _follow(running_mean, mean, momentum)
    _follow(running_variance, squares / (total - 1), momentum)
    return mean, (squares / total + eps).rsqrt_()


@composed("batch_norm_elemt", "batch_norm_elemt.out")
def apply_stats(
    x: Tensor, weight: Optional, bias: Optional, mean: Tensor, scale: Tensor, _eps: float
) -> Tensor:
    out = (widened(x) - _per_channel(mean, x)).mul_(
        _per_channel(scale if weight is None else scale * weight, x)
    )
    return (out if bias is None else out.add_(_per_channel(bias, x))).to(x.dtype)


@composed("batch_norm_backward_reduce")
def backward_reduce(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Optional,
    for_input: bool,
    for_weight: bool,
    for_bias: bool,
) -> tuple[Optional, ...]:
    plain = grad.sum(_others(x, 1), dtype=mean.dtype)
    centred = (widened(x) - _per_channel(mean, x)).mul_(grad).sum(_others(x, 1))
    dtype = (mean if weight is None else weight).dtype
    return (
        plain if for_input else None,
        centred if for_input else None,
        (centred * scale).to(dtype) if for_weight else None,
        plain.to(dtype, copy=True) if for_bias else None,
    )


@composed("batch_norm_backward_elemt")
def backward_elements(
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
    explained = (widened(x) - _per_channel(mean, x)).mul_(
        _per_channel(centred / total * scale.square(), x)
    )
    rest = grad - explained.add_(_per_channel(plain / total, x))
    return rest.mul_(_per_channel(scale if weight is None else scale * weight, x)).to(x.dtype)
