"""bitsandbytes' 8-bit blockwise format, and its optimizers. The arguments are its operators'."""

import math
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from ... import _ocl
from .._arguments import constants
from .._engines import check, launcher

_FILE = "packed/blockwise.cl"
_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
_STATE_BLOCK = 256
# The kernel's RULE, and its number of states.
_OPTIMIZERS = {
    "adam": (constants.RULE_ADAM, 2),
    "lamb": (constants.RULE_ADAM, 2),
    "ademamix": (constants.RULE_ADEMAMIX, 3),
    "momentum": (constants.RULE_MOMENTUM, 1),
    "lars": (constants.RULE_MOMENTUM, 1),
    "lion": (constants.RULE_LION, 1),
    "rmsprop": (constants.RULE_RMSPROP, 1),
    "adagrad": (constants.RULE_ADAGRAD, 1),
}


def _checked(name: str, part: Tensor | None, dtype: torch.dtype, count: int, on: Tensor) -> Tensor:
    if part is None:
        raise RuntimeError(f"bitsandbytes: {name} is missing")
    if (part.dtype, part.numel(), part.device) != (dtype, count, on.device):
        raise RuntimeError(
            f"bitsandbytes: expected {name} to have {count} elements of {dtype} on {on.device}, "
            f"but got {part.numel()} of {part.dtype} on {part.device}"
        )
    return part


def _check_floating(dtype: torch.dtype) -> None:
    check(dtype in _FLOATS, f"bitsandbytes: expected float32, float16 or bfloat16, but got {dtype}")


def dequantize(
    levels: Tensor, absmax: Tensor, code: Tensor, block: int, dtype: torch.dtype
) -> Tensor:
    _check_floating(dtype)
    check(block > 0, f"bitsandbytes: blocksize must be positive, but got {block}")
    count = levels.numel()
    levels = _checked("A", levels, torch.uint8, count, levels).contiguous()
    absmax = _checked("absmax", absmax, torch.float32, -(-count // block), levels).contiguous()
    code = _checked("code", code, torch.float32, 256, levels).contiguous()
    out = levels.new_empty(levels.shape, dtype=dtype)
    with _ocl.device(levels.device):
        run = launcher(_FILE, "dequantize", dtype, count, BLOCK=block)
        run(out=out, levels=levels, scales=absmax, values=code, count=count)
    return out


def _each_state(
    name: str, both: tuple[Any, Any], states: int, dtype: torch.dtype, count: int, on: Tensor
) -> list[Tensor]:
    """AdEMAMix keeps its third state after the first, in one tensor."""
    first = _checked(f"{name}1", both[0], dtype, count * (2 if states == 3 else 1), on)
    second = [_checked(f"{name}2", both[1], dtype, count, on)] if states > 1 else []
    check(
        all(part.is_contiguous() for part in (first, *second)),
        f"bitsandbytes: an optimizer's {name} must be contiguous",
    )
    return [first, *second, first.view(-1)[count:]] if states == 3 else [first, *second]


def update(
    optimizer: str,
    gradient: Tensor,
    parameter: Tensor,
    states: tuple[Tensor, Tensor | None],
    absmax: tuple[Tensor, Tensor | None] | None = None,
    codes: tuple[Tensor, Tensor | None] | None = None,
    *,
    betas: tuple[float, float, float],
    alpha: float,
    eps: float,
    step: int,
    lr: float,
    weight_decay: float,
    gradient_scale: float = 1.0,
    skip_zeros: bool = False,
) -> None:
    """One step, in one launch. With `absmax` and `codes`, the states are 8-bit levels."""
    check(optimizer in _OPTIMIZERS, f"bitsandbytes: there is no optimizer {optimizer!r}")
    _check_floating(parameter.dtype)
    rule, kept = _OPTIMIZERS[optimizer]
    count = parameter.numel()
    blocks = -(-count // _STATE_BLOCK)
    _checked("the gradient", gradient, parameter.dtype, count, parameter)
    dtype = torch.uint8 if absmax else torch.float32
    moments = _each_state("state", states, kept, dtype, count, parameter)
    scales = _each_state("absmax", absmax, kept, torch.float32, blocks, parameter) if absmax else []
    tables = [
        _checked("qmap", code, torch.float32, 256, parameter).contiguous()
        for code in (codes or ())[:kept]
    ]
    check(len(tables) == min(len(scales), 2), "bitsandbytes: absmax and qmap go together")

    keep, take = list(betas), [1 - beta for beta in betas]
    if optimizer in ("momentum", "lars"):
        keep[0], take[0] = betas[0] if step > 1 else 0, 1
    elif optimizer == "adagrad":
        keep[0] = take[0] = 1
    correction = (1.0, 1.0)
    if kept > 1:
        correction = (1 / (1 - betas[0] ** step), 1 / math.sqrt(1 - betas[1] ** step))
    numbers = dict(
        gradient_scale=gradient_scale,
        rate=lr,
        decay=weight_decay,
        epsilon=eps,
        alpha=alpha,
        correction=correction,
        keep=keep,
        take=take,
        skips_zeros=bool(skip_zeros),
    )
    tensors = dict(zip_longest(("state0", "state1", "state2"), moments))
    tensors.update(zip_longest(("scales0", "scales1", "scales2"), scales))
    tensors.update(zip_longest(("values0", "values1"), tables))
    macros: dict[str, Any] = dict(RULE=rule, STATE=dtype, QUANTIZED=bool(absmax))
    with _ocl.device(parameter.device):
        dense = parameter.contiguous()
        run = launcher(
            _FILE, "update", parameter.dtype, blocks, group=64, BLOCK=_STATE_BLOCK, **macros
        )
        run(parameter=dense, gradient=gradient.contiguous(), **tensors, count=count, step=numbers)
        if dense is not parameter:
            parameter.detach().copy_(dense)
