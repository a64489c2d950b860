"""Reshaping to sizes that are on the device."""

import torch

from ._engines import with_sizes_on_cpu

_reshape_from_tensor = with_sizes_on_cpu(torch.ops.aten._reshape_from_tensor.default)
