"""bitsandbytes' paged optimizers. Its operators are in torch_ocl/_ops/libraries."""

import warnings
from collections.abc import Callable
from typing import Any

from torch import Tensor

from ._patch import patch

Function = Callable[..., Any]


@patch("bitsandbytes.optim.optimizer:Optimizer8bit.get_state_buffer", "bitsandbytes")
@patch("bitsandbytes.optim.ademamix:AdEMAMix._get_state_double_buffer", "bitsandbytes")
def _keep_states_on_the_device(allocate: Function) -> Function:
    """Under the shim, a paged optimizer would ask CUDA for memory that can move to the host."""

    def allocate_unpaged(self: Any, p: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.is_paged and p.device.type == "ocl":
            warnings.warn(
                "OpenCL has no paged memory, so this optimizer's states stay on the device.",
                stacklevel=1,
            )
            self.is_paged = False
        return allocate(self, p, *args, **kwargs)

    return allocate_unpaged
