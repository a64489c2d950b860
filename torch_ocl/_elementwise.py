"""A user's elementwise operator, on the pointwise engine."""

import functools
import numbers
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _C

_MOST_INPUTS = 11  # the engine's operands, less the output
_pointwise = functools.cache(_C.pointwise)


class Elementwise:
    """What `elementwise` returns."""

    def __init__(
        self, expression: str, inputs: Sequence[str], scalars: Sequence[str], broadcast: bool
    ) -> None:
        self.inputs, self.scalars = (
            (n,) if isinstance(n, str) else tuple(n) for n in (inputs, scalars)
        )
        self.expression, self.broadcast = expression, broadcast
        names = self.inputs + self.scalars
        for name in names:
            if not re.fullmatch(r"[A-Za-z_]\w*", name) or name == "out" or names.count(name) > 1:
                raise ValueError(
                    f"{name!r} cannot name an argument: use distinct identifiers, but not 'out'"
                )
        if not 1 <= len(self.inputs) <= _MOST_INPUTS:
            raise ValueError(f"An elementwise operator takes 1 to {_MOST_INPUTS} inputs")
        if ";" in expression or not expression.strip():
            raise ValueError(f"{expression!r} is not a single expression")
        # A suffix keeps the user's names apart from the maths library's.
        code = re.sub(rf"(?<![\w.])({'|'.join(names)})\b", r"\1_", expression)
        suffixed = (" ".join(f"{name}_" for name in kind) for kind in (self.inputs, self.scalars))
        self._op = _pointwise(*suffixed, code, "common/math.cl", True)

    def __reduce__(self) -> tuple[Any, ...]:
        return Elementwise, (self.expression, self.inputs, self.scalars, self.broadcast)

    def _result_shape(self, tensors: Sequence[Tensor]) -> torch.Size:
        shapes = [tensor.shape for tensor in tensors]
        if all(shape == shapes[0] for shape in shapes):
            return shapes[0]
        listed = ", ".join(
            f"{name} {list(shape)}" for name, shape in zip(self.inputs, shapes, strict=True)
        )
        if not self.broadcast:
            raise ValueError(
                f"With broadcast=False the shapes must be equal, but they are {listed}"
            )
        try:
            return torch.broadcast_tensors(*tensors)[0].shape
        except RuntimeError:
            raise ValueError(f"The shapes do not broadcast: {listed}") from None

    def _check_tensors(self, tensors: Sequence[Tensor], out: Tensor | None) -> None:
        if len(tensors) != len(self.inputs):
            raise TypeError(
                f"Expected {len(self.inputs)} inputs ({', '.join(self.inputs)}), but got "
                f"{len(tensors)}"
            )
        first = tensors[0]
        named = [*zip(self.inputs, tensors, strict=True), *([] if out is None else [("out", out)])]
        for name, tensor in named:
            if not isinstance(tensor, Tensor):
                raise TypeError(f"'{name}' must be a tensor, but is {type(tensor).__name__}")
            if tensor.device.type != "ocl" or tensor.device != first.device:
                raise ValueError(
                    f"The tensors must be on one ocl device, but '{name}' is on {tensor.device}"
                )
            if tensor.dtype != first.dtype:
                raise TypeError(
                    f"The dtypes must match, but '{self.inputs[0]}' is {first.dtype} and '{name}' "
                    f"is {tensor.dtype}"
                )
            if tensor.is_complex() or tensor.is_neg():
                raise TypeError(f"'{name}' is complex or lazily negated, which is not supported")

    def prepare(
        self, *tensors: Tensor, out: Tensor | None = None, **scalars: float
    ) -> Callable[[], Tensor]:
        """Checks and plans once. Each call of the result reads these tensors into one output."""
        self._check_tensors(tensors, out)
        if scalars.keys() != set(self.scalars):
            raise TypeError(f"Expected the scalars {list(self.scalars)}, but got {list(scalars)}")
        first, shape = tensors[0], self._result_shape(tensors)
        kind = numbers.Real if first.is_floating_point() else numbers.Integral
        for name, value in scalars.items():
            if not isinstance(value, kind):
                raise TypeError(
                    f"The scalar '{name}' is {value!r}, which {first.dtype} cannot hold"
                )
        if out is None:
            out = torch.empty_like(first) if first.shape == shape else first.new_empty(shape)
        elif out.shape != shape:
            raise ValueError(f"'out' must have the shape {list(shape)}, but has {list(out.shape)}")
        elif _may_overlap_itself(out):
            raise ValueError("'out' overlaps itself: several of its elements share one place")
        try:
            return _C.prepare(self._op, out, tensors, [scalars[name] for name in self.scalars])
        except _C.UnsupportedError as why:
            raise TypeError(f"The operator {why}") from None
        except RuntimeError as error:
            _, compiled, log = str(error).partition("Its log:")
            if not compiled:
                raise
            raise RuntimeError(
                f"{self.expression!r} does not compile for {first.dtype}:{log}"
            ) from None

    def __call__(self, *tensors: Tensor, out: Tensor | None = None, **scalars: float) -> Tensor:
        """Computes the expression into `out`, or into a new tensor."""
        return self.prepare(*tensors, out=out, **scalars)()


def _may_overlap_itself(tensor: Tensor) -> bool:
    """Unlike PyTorch's own check, this also finds sliding windows."""
    reach = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride < reach:
            return tensor.numel() > 0
        reach += stride * (size - 1)
    return False


def elementwise(
    expression: str, inputs: Sequence[str], scalars: Sequence[str] = (), broadcast: bool = True
) -> Elementwise:
    """An operator that computes an OpenCL C `expression` for each element.

    Call it with a tensor for each of `inputs`, all of one dtype, and `scalars` by name. Half types
    are computed in float32. Autograd does not see it.
    """
    return Elementwise(expression, inputs, scalars, broadcast)
