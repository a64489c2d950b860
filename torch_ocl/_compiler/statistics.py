"""Lets a batch norm's statistics ride on the convolution before it; see kernels/gemm/moments.cl.

Inductor chooses its layouts from a graph's convolutions, and only then lowers them. So the
convolution stays in the graph, and is replaced when its result turns out to have its channels last.
"""

import operator
from functools import partial
from typing import Any

import sympy
import torch
from torch._inductor import ir, lowering
from torch._inductor.virtualized import ops
from torch.fx import GraphModule, Node

from .. import _ocl
from .._ops._arguments import constants

aten = torch.ops.aten

_PIXELS = [0, 2, 3]
_LEAST_ELEMENTS = 1 << 21  # a smaller result is still in the cache for the next kernel


def _convolution_under(statistics: Node) -> Node | None:
    """The one whose channels' statistics these are, if it can take them and that pays."""
    source: Any = statistics.args[0]
    if statistics.args[1:] != (_PIXELS,) or statistics.kwargs != {"correction": 0, "keepdim": True}:
        return None
    if source.meta["val"].dtype != torch.float32:
        return None
    if source.target is torch.ops.prims.convert_element_type.default:
        source = source.args[0]
    if source.target is not aten.convolution.default:
        return None
    result = source.meta["val"]
    x, weight, bias, *_, is_transposed, _, groups = source.args
    sizes = [*x.meta["val"].shape, *weight.meta["val"].shape]
    is_plain = bias is None and not is_transposed and groups == 1 and result.dim() == 4
    if not is_plain or result.device.type != "ocl" or any(type(n) is not int for n in sizes):
        return None
    suits = (
        _ocl.get_device_properties(result.device).schedule == "gpu"
        and result.dtype in (torch.float32, torch.float16, torch.bfloat16)
        and result.numel() >= _LEAST_ELEMENTS
        and result.shape[1] % 16 == 0
        and result.numel() // result.shape[1] % constants.MOMENT_ROWS == 0
    )
    return source if suits else None


def _combined(moments: ir.TensorBox) -> tuple[ir.TensorBox, ir.TensorBox]:
    """The variances and means of all the runs together, in which each has a weight of one."""
    (runs, _, channels), load = moments.get_size(), moments.make_loader()
    mean, squares, _ = ir.WelfordReduction.create(
        moments.get_device_or_error(),
        torch.float32,
        inner_fns=(
            lambda channel, run: load([*run, sympy.S.Zero, *channel]),
            lambda channel, run: load([*run, sympy.S.One, *channel]),
            lambda *_: ops.constant(1, torch.float32),
        ),
        ranges=[channels],
        reduction_ranges=[runs],
        reduction_type="welford_combine",
    )
    mean.realize(), squares.realize()
    return lowering.div(squares, int(runs)), mean


def _with_statistics(result: ir.TensorBox) -> tuple[ir.TensorBox, ...]:
    """A lowering, which gives a convolution's variances and means, and then its result."""
    kernel: Any = getattr(result.data, "data", None)
    channels = result.get_size()[1]
    is_call = isinstance(kernel, ir.ExternKernelAlloc)  # or else Inductor made a matmul of it
    if not is_call or not kernel.get_layout().is_stride_ordered(ir.NHWC_STRIDE_ORDER):
        wide = lowering.to_dtype(result, torch.float32)
        return *lowering.var_mean(wide, _PIXELS, correction=0, keepdim=True), result
    # Inductor would copy a bare buffer.
    inputs = (ir.TensorBox.create(x) if isinstance(x, ir.Buffer) else x for x in kernel.inputs)
    geometry = (list(kernel.kwargs[name]) for name in ("stride", "padding", "dilation"))
    both = ir.FallbackKernel.create(
        torch.ops.ocl._convolution_with_moments.default, *inputs, *geometry
    )
    result, moments = map(ir.TensorBox.create, both)
    return *(lowering.view(x, [1, channels, 1, 1]) for x in _combined(moments)), result


vars(_with_statistics)["_inductor_lowering_function"] = True


def fuse_statistics(module: GraphModule) -> None:
    if not torch._inductor.config.epilogue_fusion:
        return
    graph = module.graph
    for statistics in graph.find_nodes(op="call_function", target=aten.var_mean.correction):
        if not (convolution := _convolution_under(statistics)):
            continue
        with graph.inserting_before(convolution.next):
            fused = graph.call_function(_with_statistics, (convolution,))
            result = graph.call_function(operator.getitem, (fused, 2))
        result.meta["val"] = convolution.meta["val"]
        fused.meta["val"] = (*statistics.meta["val"], result.meta["val"])
        convolution.replace_all_uses_with(result, partial(operator.is_not, fused))
        statistics.replace_all_uses_with(fused)
        graph.erase_node(statistics)
