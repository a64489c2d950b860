"""torch.optim: its steps in one pass, and under a graph's capture."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import increment_version
from torch.optim import Optimizer

from .. import _C
from .._ocl import is_current_stream_capturing
from ._patch import patch

Function = Callable[..., None]


@patch("torch.optim:Optimizer.*_graph_capture_health_check")
def _check_capture(check: Callable[[Optimizer], None]) -> Callable[[Optimizer], None]:
    """An optimizer that counts its steps on the host would repeat one step at every replay of a
    graph. PyTorch refuses that only on its own devices.
    """

    @functools.wraps(check)
    def check_on_ocl(self: Optimizer) -> None:
        if torch.compiler.is_compiling() or not is_current_stream_capturing():
            check(self)
        elif not all(group.get("capturable", True) for group in self.param_groups):
            raise RuntimeError(
                f"A graph cannot capture the step of this {type(self).__name__}. Make it with "
                "capturable=True."
            )

    return check_on_ocl


def _can_fuse(lists: list[list[Any]], options: dict[str, Any]) -> bool:
    """Of plain tensors on the device, and settings that are plain numbers."""
    return (
        not torch.compiler.is_compiling()
        and not torch.is_grad_enabled()
        and all(type(value) in (bool, int, float, type(None)) for value in options.values())
        and all(type(x) in (Tensor, torch.nn.Parameter) and x.is_ocl for xs in lists for x in xs)
        and _C.fit_one_pass([xs for xs in lists if xs])
    )


@patch("torch.optim.adam:_multi_tensor_adam")
def _fuse_adam(by_operators: Function) -> Function:
    """By default, Adam and AdamW would pass over the parameters seven times where once will do."""

    @functools.wraps(by_operators)
    def step(*lists: list[Tensor], **options: Any) -> None:
        *tensors, counts = lists
        is_plain = len(lists) == 6 and not options["capturable"] and counts
        if not (is_plain and _can_fuse(tensors, options) and counts[0].is_cpu):
            return by_operators(*lists, **options)
        done = {count.item() for count in counts}
        if len(done) > 1:
            return by_operators(*lists, **options)
        # The optimizer's own counts stay on the host.
        count = tensors[0][0].new_full((), done.pop() + 1, dtype=torch.float32)
        is_decoupled = options["decoupled_weight_decay"]
        update: Function = torch._fused_adamw_ if is_decoupled else torch._fused_adam_
        names = "lr beta1 beta2 weight_decay eps amsgrad maximize"
        update(*tensors, [count] * len(counts), **{name: options[name] for name in names.split()})
        torch._foreach_add_(counts, 1)
        increment_version(tensors[0])
        return None

    return step


@patch("torch.optim.sgd:_multi_tensor_sgd")
def _fuse_sgd(by_operators: Function) -> Function:
    """By default, SGD with momentum would pass over the parameters three or four times."""
    fused = sys.modules["torch.optim.sgd"]._fused_sgd

    @functools.wraps(by_operators)
    def step(*lists: list[Any], **options: Any) -> None:
        *tensors, velocities = lists
        if any(x is not None for x in velocities):  # the first step makes them
            tensors.append(velocities)
        if not (len(lists) == 3 and options["momentum"] and _can_fuse(tensors, options)):
            return by_operators(*lists, **options)
        fused(*lists, **options)
        increment_version(tensors[0])
        return None

    return step
