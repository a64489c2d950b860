"""torch.cond and the other operators that take functions, under the device's autocast."""

from typing import Any

import torch

from ._patch import patch


@patch("torch._ops:_HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS")
def _ignore_autocast(keys: list[Any]) -> list[Any]:
    """Operators such as `torch.cond` pass over autocast only for PyTorch's own devices, and would
    raise under ours.
    """
    key = torch._C._dispatch_key_parse("AutocastPrivateUse1")
    for operator in torch._ops._higher_order_ops.values():
        if not operator.has_kernel_for_dispatch_key(key):
            operator.fallthrough(key)
    return [*keys, key]
