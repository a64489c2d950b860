"""torch.optim under a graph's capture."""

import functools
from collections.abc import Callable

import torch
from torch.optim import Optimizer

from .._ocl import is_current_stream_capturing
from ._patch import patch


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
