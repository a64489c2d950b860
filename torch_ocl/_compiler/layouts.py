"""Whether Inductor may move a graph's channels last."""

import torch
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import _C

# Transposing a filter costs what channels last saves on this many pixels, by the makers' rates.
_PIXELS_TO_REPAY = 4096


def _takes_tensor_cores(result: torch.Tensor) -> bool:
    if result.device.type != "ocl":
        return False
    return _C.matrix_recipe(result.device.index, result.dtype)[0] not in ("portable", "dot2")


def gains_from_channels_last(module: GraphModule) -> bool:
    """Only tensor cores do. Memory bounds a net with groups, and its norms would fuse less."""
    saved = spent = 0
    for node in module.graph.find_nodes(
        op="call_function", target=torch.ops.aten.convolution.default
    ):
        result, weight, groups = node.meta["val"], node.args[1].meta["val"], node.args[8]
        if groups != 1 or not _takes_tensor_cores(result):
            return False
        saved += weight.numel() * result.numel() // result.shape[1]
        spent += weight.numel() * _PIXELS_TO_REPAY
    return statically_known_true(saved > spent)
