"""torch.autograd.profiler on the device."""

import functools
from collections.abc import Callable
from typing import Any

from ._patch import patch


@patch("torch.autograd.profiler:profile.__init__")
def _trace_kernels(initialize: Callable[..., None]) -> Callable[..., None]:
    """By default it times a device's operators between events, which counts the host's delays too.
    The device reports its kernels' own times through Kineto.
    """

    @functools.wraps(initialize)
    def with_kineto(self: Any, *arguments: Any, **named: Any) -> None:
        if named.get("use_device") == "ocl":
            named["use_kineto"] = True
        initialize(self, *arguments, **named)

    return with_kineto
