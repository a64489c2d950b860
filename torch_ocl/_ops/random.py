"""Random numbers by rejection, their reparameterised gradients, and operators built on draws."""

from typing import Any

import torch
from torch import Tensor

from ._engines import Pointwise, check, check_later, floating, launcher, math_type

Generator = torch.Generator | None

_LIBRARY = "special/quantile_slopes.cl"
_GAMMA_SLOPE = Pointwise("shape x", "gamma_slope(shape, x)", library=_LIBRARY)
_DIRICHLET_SLOPE = Pointwise("x own total", "dirichlet_slope(x, own, total)", library=_LIBRARY)


def _draw(name: str, generator: Generator, first: Tensor, second: Tensor | None = None) -> Tensor:
    """In the dtype of the arithmetic."""
    out = first.new_empty(first.shape, dtype=math_type(floating(first)))
    first, second = first.contiguous(), None if second is None else second.contiguous()
    macros: dict[str, Any] = {name: 1}
    draw = launcher("random/rejection.cl", "draw", first.dtype, out.numel(), **macros)
    draw(out=out, first=first, second=second, count=out.numel(), state=generator)
    return out


def poisson(rate: Tensor, generator: Generator) -> Tensor:
    check_later(rate >= 0, "invalid Poisson rate, expected rate to be non-negative")
    return _draw("POISSON", generator, rate).to(rate.dtype)


def binomial(count: Tensor, chance: Tensor, generator: Generator) -> Tensor:
    check(count.dtype == chance.dtype, f"Found dtype {chance.dtype} but expected {count.dtype}")
    return _draw("BINOMIAL", generator, *torch.broadcast_tensors(count, chance)).to(count.dtype)


def _standard_gamma(shape: Tensor, generator: Generator) -> Tensor:
    draws = _draw("LOG_GAMMA", generator, shape).exp_()
    return draws.clamp_(min=torch.finfo(shape.dtype).tiny).to(shape.dtype)


def _sample_dirichlet(concentration: Tensor, generator: Generator) -> Tensor:
    limits = torch.finfo(floating(concentration))
    shares = _draw("LOG_GAMMA", generator, concentration).softmax(-1)
    return shares.clamp_(limits.tiny, 1 - limits.eps / 2).to(concentration.dtype)


def _standard_gamma_grad(shape: Tensor, x: Tensor) -> Tensor:
    return _GAMMA_SLOPE(*torch.broadcast_tensors(shape, x))


def _dirichlet_grad(x: Tensor, own: Tensor, total: Tensor) -> Tensor:
    return _DIRICHLET_SLOPE(*torch.broadcast_tensors(x, own, total))


def randperm(count: int, generator: Generator, out: Tensor) -> Tensor:
    check(count >= 0, f"n must be non-negative, got{count}")
    if out.is_floating_point():
        most = 2 / torch.finfo(out.dtype).eps + 1
    else:
        most = 2 if out.dtype == torch.bool else torch.iinfo(out.dtype).max + 1
    check(count <= most, f"n cannot be greater than {most:.0f} for {out.dtype}")
    # With 63 bits, keys tie too seldom to bias the order.
    keys = out.new_empty(count, dtype=torch.long).random_(generator=generator)
    return keys.argsort().to(out.dtype)


def rrelu_with_noise(
    x: Tensor, noise: Tensor, low: float, high: float, training: bool, generator: Generator
) -> Tensor:
    check(low <= high, "Lower bound should be less than or equal to the upper bound")
    if not training:
        return torch.nn.functional.leaky_relu(x, (low + high) / 2)
    check(
        noise.shape == x.shape,
        f"noise tensor shape must match self tensor shape. Got self.shape = {list(x.shape)} "
        f"noise.shape = {list(noise.shape)}",
    )
    return x * noise.uniform_(low, high, generator=generator).masked_fill_(x > 0, 1)


def rrelu_with_noise_(
    x: Tensor, noise: Tensor, low: float, high: float, training: bool, generator: Generator
) -> Tensor:
    return x.copy_(rrelu_with_noise(x, noise, low, high, training, generator))


def _masked_scale(x: Tensor, mask: Tensor, scale: float) -> Tensor:
    return torch.ops.aten.native_dropout_backward(x, mask, scale)


def _fused_dropout(x: Tensor, keep: float, generator: Generator) -> tuple[Tensor, Tensor]:
    mask = torch.empty_like(x, dtype=torch.uint8).bernoulli_(keep, generator=generator)
    return _masked_scale(x, mask, 1 / keep if keep else 0), mask
