"""The native engines, and small helpers that operators share."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch._prims_common import canonicalize_dim

from .. import _C
from ._arguments import entry

NO_REDUCTION, MEAN, SUM = range(3)
_HALVES = (torch.float16, torch.bfloat16)


class Pointwise:
    """OpenCL code over named inputs and scalars, as in backend/engines/elementwise/pointwise.h."""

    def __init__(
        self, inputs: str, code: str, scalars: str = "", library: str | None = None
    ) -> None:
        self._op = _C.pointwise(inputs, scalars, code, library, False)

    def __call__(self, *inputs: Tensor, scalars: Sequence[float] = ()) -> Tensor:
        """The result has the first input's shape and floating dtype."""
        out = torch.empty_like(inputs[0])
        _C.map(self._op, out, inputs, scalars)
        return out


def launcher(
    file: str,
    name: str,
    dtype: torch.dtype,
    items: int,
    *,
    group: int = 0,
    loads: int = 0,
    vectors: bool = False,
    **macros: int | torch.dtype,
) -> Callable[..., None]:
    """A function that runs a kernel on at least `items` work-items.

    Its keywords are the kernel's parameters; _arguments.py says what each takes.
    With `group`, it runs `items` work-groups of up to that size, or under the cpu schedule of one.
    Give all the work-items' `loads` if each may have many, so that a long launch is split.
    With `vectors`, the kernel has the schedule's lanes and work-groups, and otherwise one lane.
    """
    return partial(_C.launch, file, entry(file, name), dtype, items, macros, group, loads, vectors)


def fused_sum(
    term: str,
    dim: int,
    *inputs: Tensor,
    finish: str = "total",
    p: float = 0.0,
    largest: bool = False,
) -> Tensor:
    """Sums code over the inputs x0 to x3, which broadcast, without storing its terms."""
    whole = torch.broadcast_tensors(*inputs)
    shape = list(whole[0].shape)
    shape[dim] = 1
    if not whole[0].numel():
        return inputs[0].new_zeros(shape).squeeze(dim)
    out = inputs[0].new_empty(shape)
    _C.sum(term, finish, out, whole, p, largest)
    return out.squeeze(dim)


def floating(tensor: Tensor) -> torch.dtype:
    """The dtype of a tensor that a kernel needs to be floating-point."""
    if not tensor.is_floating_point():
        raise _C.UnsupportedError(f"has no OpenCL kernel for {str(tensor.dtype)[6:]}")
    return tensor.dtype


def need_room(count: int, dtype: torch.dtype = torch.long) -> None:
    """Takes the fallback if the driver's cap on a buffer forbids a workspace of this size."""
    _C.need_workspace(count * dtype.itemsize)


def dtype_name(tensor: Tensor) -> str:
    """As PyTorch's messages give it, such as `Float`."""
    return tensor.type().rpartition(".")[2].removesuffix("Tensor")


def math_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in _HALVES else dtype


def widened(tensor: Tensor) -> Tensor:
    """In float32 if it has half precision, so that a composition rounds only once."""
    return tensor.to(math_type(tensor.dtype))


def count_to(end: int, like: Tensor) -> Tensor:
    return torch.arange(end, device=like.device)


def wrap_dim(dim: int, tensor: Tensor) -> int:
    return canonicalize_dim(tensor.dim(), dim)


def check(condition: object, message: str, kind: type[Exception] = RuntimeError) -> None:
    if not condition:
        raise kind(message)


def check_later(condition: Tensor, message: str) -> None:
    """Raises at the next synchronisation, unless all of `condition` holds."""
    torch._assert_async(condition.all(), message)


def reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses.mean() if reduction == MEAN else losses.sum() if reduction == SUM else losses


def other_dims(x: Tensor, dim: int) -> list[int]:
    return [d for d in range(x.dim()) if d != dim % x.dim()]
