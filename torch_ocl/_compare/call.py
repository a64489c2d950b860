"""A copy of one operator call, which can be run again on the device or on the CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

ALIGNMENT = 16  # elements; an offset's remainder decides which loads a kernel takes

# Batch norm's schemas do not declare that it writes these.
_ALSO_WRITTEN = ("running_mean", "running_var")


def is_on_device(value: object) -> bool:
    if isinstance(value, Tensor):
        return not (value.is_cpu or value.is_meta)
    return isinstance(value, torch.device) and value.type not in ("cpu", "meta")


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@dataclass(frozen=True)
class Operand:
    """A tensor's memory, on the host, and its layout there."""

    memory: Tensor
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    device: torch.device
    requires_grad: bool

    @classmethod
    def of(cls, given: Tensor) -> "Operand":
        tensor = given.detach().resolve_conj().resolve_neg()
        shape, strides, first = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        offset = int(first) % ALIGNMENT if tensor.numel() else 0
        span = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        whole = tensor.as_strided([offset + span if tensor.numel() else 0], [1], first - offset)
        memory = whole.to("cpu", copy=True)
        return cls(memory, shape, strides, offset, tensor.device, given.requires_grad)

    def laid_out(self, memory: Tensor) -> Tensor:
        return memory.as_strided(self.shape, self.strides, self.offset)

    def __str__(self) -> str:
        text = f"{name_of(self.memory.dtype)}{list(self.shape)}"
        if not self.laid_out(self.memory).is_contiguous():
            text += f" with strides {self.strides}"
        return text if is_on_device(self.device) else f"{text} on the CPU"


@dataclass(frozen=True)
class Call:
    op: OpOverload
    arguments: dict[str, Any]  # by name, with an Operand for each tensor

    @classmethod
    def of(cls, op: OpOverload, positional: tuple[Any, ...], named: dict[str, Any]) -> "Call":
        names = (argument.name for argument in op._schema.arguments)
        given = dict(zip(names, positional, strict=False)) | named
        # Without dropout, attention and recurrent layers draw no random numbers.
        given |= dict.fromkeys(given.keys() & {"dropout", "dropout_p"}, 0.0)
        return cls(op, tree_map_only(Tensor, Operand.of, given))

    def operands(self) -> list[Operand]:
        return [leaf for leaf in tree_leaves(self.arguments) if isinstance(leaf, Operand)]

    def __str__(self) -> str:
        def shown(value: object) -> str:
            is_list = isinstance(value, list | tuple)
            return f"[{', '.join(map(shown, value))}]" if is_list else str(value)  # type: ignore[call-overload]

        return f"{self.op}({', '.join(f'{k}={shown(v)}' for k, v in self.arguments.items())})"

    def on_device(self) -> dict[str, Tensor]:
        return self._run(lambda operand: operand.memory.to(operand.device, copy=True), None)

    def on_cpu(self, convert: Callable[[Tensor], Tensor]) -> dict[str, Tensor]:
        """`convert` gives a floating operand's memory another dtype, or other values."""

        def copy(operand: Operand) -> Tensor:
            memory = operand.memory.clone()
            return convert(memory) if is_inexact(memory) else memory

        return self._run(copy, torch.device("cpu"))

    def _run(
        self, copy: Callable[[Operand], Tensor], device: torch.device | None
    ) -> dict[str, Tensor]:
        """By name: the results, the arguments that it writes, and the gradients that are wanted."""

        def made(leaf: Any) -> Any:
            if isinstance(leaf, Operand):
                return leaf.laid_out(copy(leaf)).detach().requires_grad_(leaf.requires_grad)
            return device or leaf if isinstance(leaf, torch.device) else leaf

        arguments = tree_map(made, self.arguments)
        schema = self.op._schema
        positional = [a.name for a in schema.arguments if not a.kwarg_only and a.name in arguments]
        named = {name: value for name, value in arguments.items() if name not in positional}
        with torch.enable_grad():
            returned = self.op(*(arguments[name] for name in positional), **named)
            found = _numbered("result", returned)
            found |= _gradients(list(found.values()), arguments)
        for argument in schema.arguments:
            if argument.is_write or argument.name in _ALSO_WRITTEN:
                written = _numbered(argument.name, arguments.get(argument.name))
                found |= {
                    k: t for k, t in written.items() if all(t is not r for r in found.values())
                }
        return {name: tensor.detach().cpu() for name, tensor in found.items()}


def _numbered(name: str, value: Any) -> dict[str, Tensor]:
    leaves = tree_leaves(value)
    return {
        f"{name} {place}" if len(leaves) > 1 else name: torch.as_tensor(leaf)
        for place, leaf in enumerate(leaves)
        if leaf is not None
    }


def _gradients(results: list[Tensor], arguments: dict[str, Any]) -> dict[str, Tensor]:
    inputs = {
        f"gradient of {title}": tensor
        for name, value in arguments.items()
        for title, tensor in _numbered(
            name, [t for t in tree_leaves(value) if torch.is_tensor(t)]
        ).items()
        if tensor.requires_grad
    }
    if not inputs or not results or not results[0].requires_grad:
        return {}
    # Eighths are exact in every dtype.
    weights = torch.arange(results[0].numel()).add(1).sin().mul(8).round().div(8)
    slope = weights.view(results[0].shape).to(results[0])
    gradients = torch.autograd.grad(results[0], list(inputs.values()), slope, allow_unused=True)
    return {name: g for name, g in zip(inputs, gradients, strict=True) if g is not None}
