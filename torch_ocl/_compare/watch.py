"""Sees each operator call of a program, and compares the first of each kind with the CPU."""

import contextlib
import functools
import sys
import sysconfig
import threading
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from .. import _C
from .call import ALIGNMENT, Call, is_on_device
from .judge import NoReferenceError, describe_overrun, find_difference
from .meaning import computes, why_not_comparable

Place = tuple[str, int]  # a file and a line

_FRAMEWORK = tuple(str(Path(file).parent) for file in (torch.__file__, Path(__file__).parent))
_LIBRARIES = (*{sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}, "<")
_PLAIN = (
    int | float | complex | str | torch.dtype | torch.device | torch.layout | torch.memory_format
)
_MOST_NODES = 100_000  # whose places are remembered
_ABOVE_AUTOGRAD = "AutogradPrivateUse1"


@dataclass
class Finding:
    difference: str
    call: Call | None  # none for an overrun that no compared call made
    places: list[Place]  # the innermost first
    is_backward: bool


class StopScript(BaseException):
    """Passes through the script's own `except Exception`."""


def _places() -> list[Place]:
    """The innermost line outside PyTorch and, if that is a library's, the program's own."""
    frame: FrameType | None = sys._getframe()
    found: list[Place] = []
    while frame:
        file = frame.f_code.co_filename
        if not file.startswith(_FRAMEWORK):
            if not file.startswith(_LIBRARIES):
                return [*found, (file, frame.f_lineno)]
            found = found or [(file, frame.f_lineno)]
        frame = frame.f_back
    return found


def _is_dense(tensor: Tensor) -> bool:
    is_plain = type(tensor) in (Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    is_special = tensor.is_nested or tensor.is_quantized or tensor._is_zerotensor()
    return (
        is_plain and not is_special and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    )


def _kind(leaf: Any) -> object:
    """What makes a call distinct. A rate that changes at each step does not."""
    if isinstance(leaf, Tensor):
        layout = leaf.shape, leaf.stride(), leaf.storage_offset() % ALIGNMENT
        return *layout, leaf.dtype, leaf.get_device(), leaf.requires_grad
    is_round = not isinstance(leaf, float) or (abs(leaf) <= 16 and (4 * leaf).is_integer())
    return leaf if is_round else float


class Watch(TorchDispatchMode):
    """Compares copies of each call, so that the program's own tensors are left alone."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.compared = 0
        self.passed_over: dict[str, set[str]] = defaultdict(set)  # the operators, by reason
        self.finding: Finding | None = None
        self._seen: set[object] = set()
        self._nodes: OrderedDict[int, list[Place]] = OrderedDict()  # by sequence number
        self._busy = threading.local()

    def __torch_dispatch__(
        self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if isinstance(op, OpOverload):
            self._see(op, args, kwargs or {}, with_gradients=False)
        return op(*args, **(kwargs or {}))

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """The device's cross-entropy, attention and recurrent layers lie above autograd, where no
        mode sees them. They are compared with their gradients.
        """

        def see_then_call(op: OpOverload, kernel: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
            self._see(op, args, kwargs, with_gradients=torch.is_grad_enabled())
            return kernel.call_boxed(keys, *args, **kwargs)

        with torch.library._scoped_library("aten", "IMPL") as library:
            for name in torch._C._dispatch_get_registrations_for_dispatch_key(_ABOVE_AUTOGRAD):
                if name.startswith("aten::"):
                    stem, _, overload = name.removeprefix("aten::").partition(".")
                    op = getattr(getattr(torch.ops.aten, stem), overload or "default")
                    kernel = torch.library.get_kernel(op, _ABOVE_AUTOGRAD)
                    with warnings.catch_warnings():
                        warnings.simplefilter("ignore")  # that a kernel is overridden
                        wrapper = functools.partial(see_then_call, op, kernel)
                        library.impl(op, wrapper, _ABOVE_AUTOGRAD, with_keyset=True)
            with self, torch.compiler.set_stance("force_eager"):
                yield

    def _see(
        self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], with_gradients: bool
    ) -> None:
        leaves = tree_leaves((args, kwargs))
        if self.finding or getattr(self._busy, "now", False) or not any(map(is_on_device, leaves)):
            return
        # Autograd has just made this call's node, if it has one.
        if (number := torch._C._autograd._get_sequence_nr() - 1) not in self._nodes:
            self._nodes[number] = _places()
            if len(self._nodes) > _MOST_NODES:
                self._nodes.popitem(last=False)
        if not computes(op):
            return
        if reason := why_not_comparable(op) or self._obstacle(leaves):
            self.passed_over[reason].add(str(op))
        elif (kind := (op, *kwargs, *map(_kind, leaves))) not in self._seen:
            self._seen.add(kind)
            with self._aside():
                if not with_gradients:
                    args, kwargs = tree_map_only(Tensor, Tensor.detach, (args, kwargs))
                self._compare(op, args, kwargs)

    @staticmethod
    def _obstacle(leaves: list[Any]) -> str | None:
        if _C.is_capturing():
            return "captured in a graph"
        is_plain = (
            _is_dense(x) if isinstance(x, Tensor) else isinstance(x, _PLAIN | None) for x in leaves
        )
        return None if all(is_plain) else "not on dense tensors"

    @contextlib.contextmanager
    def _aside(self) -> Iterator[None]:
        """Out of sight of the program's modes, autocast and activation checkpoints."""
        self._busy.now = True
        try:
            with (
                _disable_current_modes(),
                torch._C.DisableTorchFunction(),
                torch._C._DisableAutocast(),
                torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor),
            ):
                yield
        finally:
            self._busy.now = False

    def _compare(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors]
        if overrun := describe_overrun(addresses):
            self._stop(overrun, None)
        call = Call.of(op, args, kwargs)
        try:
            difference = find_difference(call)
        except (NoReferenceError, NotImplementedError):
            self.passed_over["the CPU cannot run it"].add(str(op))
        except torch.OutOfMemoryError:
            self.passed_over["no memory for a copy"].add(str(op))
        else:
            self.compared += 1
            if difference:
                self._stop(difference, call)

    def _stop(self, difference: str, call: Call | None) -> None:
        node = torch._C._current_autograd_node()
        places = self._nodes.get(node._sequence_nr(), []) if node else _places()
        self.finding = Finding(difference, call, places, is_backward=node is not None)
        raise StopScript

    def finish(self) -> None:
        """Looks at the guard bytes of the tensors that are left."""
        if not self.finding and self.compared and (overrun := describe_overrun(None)):
            self.finding = Finding(overrun, None, [], is_backward=False)
