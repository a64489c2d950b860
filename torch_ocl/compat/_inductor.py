"""Inductor, where it has no hook. torch_ocl/_compiler loads only once Inductor has."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from ._patch import patch

Function = Callable[..., Any]
_UPSAMPLINGS = "nearest1d nearest2d nearest3d linear1d bilinear2d bicubic2d trilinear3d"


@patch("torch._inductor.compile_fx:compile_fx")
def _configure_graphs(compile_fx: Function) -> Function:
    """A graph on the device needs its own settings and decompositions, and runs unfused if no
    kernel can be generated for it.
    """
    from .._compiler import graphs

    @functools.wraps(compile_fx)
    def compile_for_ocl(graph: Any, inputs: Any, *arguments: Any, **named: Any) -> Any:
        # It calls itself once it has applied its settings, and names the decompositions then.
        if not arguments and named.get("decompositions") is None and graphs.uses_ocl(graph, inputs):
            named = graphs.options_for_ocl(named)
        return compile_fx(graph, inputs, *arguments, **named)

    return compile_for_ocl


@patch("torch._inductor.compile_fx")
def _keep_upsampling_whole(_module: object) -> None:
    """It takes upsampling apart before autograd sees it, which turns its gradient into scatters."""
    from torch._decomp import decomposition_table
    from torch._decomp.decompositions import upsample_compute_output_size

    key = torch._C.DispatchKey.AutogradPrivateUse1

    def with_sizes(plain: Any, x: torch.Tensor, size: Any, *others: Any) -> torch.Tensor:
        *options, factors = others
        size = upsample_compute_output_size(x.size(), size, factors)
        return plain(x, size, *options, *(factors or ()))

    def whole(plain: Any, x: torch.Tensor, size: Any, *others: Any) -> torch.Tensor:
        if all(isinstance(n, int) for n in (*x.shape, *size)):
            return plain._op_dk(torch._C.DispatchKey.Autograd, x, size, *others)
        return decomposition_table[plain](x, size, *others)  # its gradient takes no symbolic sizes

    for kind in _UPSAMPLINGS.split():
        op = getattr(torch.ops.aten, f"upsample_{kind}")
        op.default.py_impl(key)(functools.partial(whole, op.default))
        op.vec.py_impl(key)(functools.partial(with_sizes, op.default))


@patch("torch._C:_conv_determine_backend_memory_format")
def _predict_channels_last(determine: Function) -> Function:
    """Fake tensors take every convolution's result on the device for contiguous, so compiled code
    would copy each one that has its channels last.
    """

    def determine_ours(image: torch.Tensor, weight: torch.Tensor, backend: Any) -> Any:
        if image.device.type != "ocl":
            return determine(image, weight, backend)
        layout = suggest_memory_format(image)
        return suggest_memory_format(weight) if layout == torch.contiguous_format else layout

    return determine_ours


@patch("torch._inductor.lowering:index_put_impl_")
def _accumulate_eagerly(generate: Function) -> Function:
    """A generated kernel would accumulate with atomic additions, whose order varies."""

    def put(x: Any, indices: Any, values: Any, accumulate: bool, *others: Any, **named: Any) -> Any:
        if accumulate and x.get_device().type == "ocl":
            return torch._inductor.lowering.index_put_fallback(x, indices, values, accumulate)
        return generate(x, indices, values, accumulate, *others, **named)

    return put


@patch("torch._inductor.ir:StorageBox.num_reads")
def _weigh_reads(count: Function) -> Function:
    """It stores a value that reads five tensors, however small, which in a norm's gradient moves
    several times the bytes.
    """

    def count_heavy(box: Any) -> int:
        if getattr(box.get_device(), "type", "") != "ocl":
            return count(box)
        from .._compiler import norm_gradients

        return norm_gradients.heavy_reads(box.data, count(box))

    return count_heavy


@patch("torch._inductor.lowering:is_gpu")
def _count_as_gpu(is_gpu: Function) -> Function:
    """An operator with a CPU number among its inputs must run on the device. Joining the list of
    GPUs that this reads would make Inductor ask for Triton.
    """
    return lambda device: device == "ocl" or is_gpu(device)


@patch("torch._inductor.scheduler:device_need_guard")
def _name_streams(needs_guard: Function) -> Function:
    """Code that uses several streams names them as it enters a device, which only a GPU's does."""

    def needs_ours(device: str) -> bool:
        if device != "ocl":
            return needs_guard(device)
        scheduler = torch._inductor.virtualized.V.graph.scheduler
        return getattr(scheduler, "_has_multi_stream_nodes", bool)()

    return needs_ours


@patch("torch._inductor.graph:make_fallback")
def _fall_back_quietly(make_fallback: Function) -> Function:
    """Where the variable `CI` is set, Inductor raises for an eager operator that it could have
    taken apart. That check is meant for PyTorch's own developers.
    """

    def make_quietly(*arguments: Any, **named: Any) -> Any:
        from .._compiler import graphs

        if graphs.uses_ocl(torch._inductor.virtualized.V.graph.module, []):
            named["warn"] = False
        return make_fallback(*arguments, **named)

    return make_quietly


@patch("torch._dynamo:reset_code_caches")
def _free_graphs(reset: Function) -> Function:
    """`torch.compiler.reset()` frees what `reduce-overhead` has captured only for CUDA."""

    @functools.wraps(reset)
    def reset_ours_too() -> None:
        reset()
        if replay := sys.modules.get("torch_ocl._compiler.replay"):
            replay.forget_all()

    return reset_ours_too
