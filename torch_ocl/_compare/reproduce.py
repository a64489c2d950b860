"""Writes a call as a few lines of Python, with random numbers in the place of its data."""

import math
from typing import Any

import torch

from .call import Call, Operand, is_inexact, is_on_device

_SEEDS = range(3)


def _power_of_two_within(size: float) -> float:
    return 2 ** math.floor(math.log2(size)) if size else 0


def _random_like(operand: Operand) -> str:
    """Of the data, it keeps only the signs, the rough size, and whether it is whole or finite."""
    count, data = len(operand.memory), operand.laid_out(operand.memory)
    if data.is_complex():
        return f"torch.randn({count}, dtype=torch.complex64)"
    values = data.double().flatten()
    finite = values[values.isfinite()]
    if not finite.any():
        text = f"torch.zeros({count})"
    elif finite.equal(finite.round()) and finite.abs().max() < 2**53:
        # Within the data's own range, so that indices stay valid.
        ends = (end.item() for end in finite.aminmax())
        low, high = (int(math.copysign(_power_of_two_within(abs(end)), end)) for end in ends)
        low = min(low, 1) if is_inexact(data) or high < 0 else min(max(low, 0), 1)
        text = f"torch.randint({low}, {high + 1}, [{count}])"
    else:
        scale = _power_of_two_within(finite.abs().mean().item())
        draw = "(torch.rand({}) + 0.5)" if finite.min() >= 0 else "torch.randn({})"
        text = f"({draw.format(count)} * {scale:g})"
    if len(finite) < len(values):
        odd = values[~values.isfinite()][0].item()
        text += f".float().masked_fill(torch.rand({count}) < 0.25, {_literal(odd)})"
    return text


def _tensor(operand: Operand) -> str:
    device = f'"ocl:{operand.device.index}", ' if is_on_device(operand.device) else ""
    text = f"{_random_like(operand)}.to({device}{operand.memory.dtype})"
    if operand.offset or not operand.laid_out(operand.memory).is_contiguous():
        text += f".as_strided({list(operand.shape)}, {list(operand.strides)}, {operand.offset})"
    else:
        text += f".view({list(operand.shape)})"
    return text + ".requires_grad_()" * operand.requires_grad


def _literal(value: Any) -> str:
    if isinstance(value, Operand):
        return _tensor(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, torch.device):
        name = f"ocl:{value.index or 0}" if is_on_device(value) else value.type
        return f'torch.device("{name}")'
    if isinstance(value, complex):
        return f"complex({_literal(value.real)}, {_literal(value.imag)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value)


def _program(call: Call, seed: int) -> str:
    lines = ["import torch", "from torch_ocl.testing import assert_matches_cpu", ""]
    lines += [f"torch.manual_seed({seed})", "assert_matches_cpu(", f"    torch.ops.{call.op},"]
    by_name = {a.name for a in call.op._schema.arguments if a.kwarg_only}
    for name, value in call.arguments.items():
        text = _literal(value)
        lines.append(f"    {name}={text}," if name in by_name else f"    {text},  # {name}")
    return "\n".join([*lines, ")", ""])


def reproduction(call: Call) -> tuple[str, bool]:
    """The program, and whether it does show a difference."""
    for seed in _SEEDS:
        program = _program(call, seed)
        try:
            exec(program, {})
        except AssertionError:
            return program, True
        except (RuntimeError, IndexError, ValueError):
            break  # random numbers are no valid input
    return _program(call, 0), False
