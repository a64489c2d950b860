"""Compare one operator call on the device with the CPU."""

from typing import Any

from torch._ops import OpOverload

from ._compare.call import Call
from ._compare.judge import NoReferenceError, find_difference, guard_bytes

__all__ = ["assert_matches_cpu"]


@guard_bytes()
def assert_matches_cpu(op: OpOverload, /, *args: Any, **kwargs: Any) -> None:
    """Raises AssertionError unless an overload, such as `torch.ops.aten.mm.default`, agrees with
    the CPU on copies of these arguments. So must the gradients of those that require one.
    """
    call = Call.of(op, args, kwargs)
    try:
        difference = find_difference(call)
    except NoReferenceError:
        raise ValueError(f"The CPU cannot run {call}") from None
    if difference:
        raise AssertionError(f"{call}: {difference}")
