"""How a whole graph is compiled for the device."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import decomposition
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from .. import _C, _ocl
from .._codegen.code import CannotGenerateError
from . import eager, norm_gradients, versions
from .layouts import gains_from_channels_last

_SETTINGS = {"size_asserts": True}  # see launch.conform
_NO_AOT = (
    "AOTInductor and Inductor's cpp_wrapper do not serve the ocl device. To ship a model, save it "
    "with torch.export.save(), and run torch.export.load(path).module() on the device, under "
    "torch.compile if you wish. For a program without Python, load TorchScript in libtorch, "
    "together with the library at torch_ocl.library_path()."
)


def uses_ocl(graph: GraphModule, inputs: Any) -> bool:
    made = [node.meta.get("example_value", node.meta.get("val")) for node in graph.graph.nodes]
    values = tree_leaves([inputs, made])
    return any(isinstance(value, torch.Tensor) and value.device.type == "ocl" for value in values)


def _choosing_layouts(compile_graph: Callable[..., Any]) -> Callable[..., Any]:
    def compile_in_layouts(graph: GraphModule, *arguments: Any, **named: Any) -> Any:
        may = torch._inductor.config.layout_optimization and gains_from_channels_last(graph)
        with torch._inductor.config.patch(layout_optimization=may):
            return compile_graph(graph, *arguments, **named)

    return compile_in_layouts


def _cause(error: BaseException | None) -> BaseException | None:
    while error and not isinstance(error, CannotGenerateError):
        error = getattr(error, "inner_exception", None) or error.__context__
    return error


def _or_eager(compile_graph: Callable[..., Any]) -> Callable[..., Any]:
    """A later PyTorch may lower an operator to something that is unknown here."""

    def compile_or_keep(graph: GraphModule, *arguments: Any, **named: Any) -> Any:
        spare = GraphModule(graph, copy.deepcopy(graph.graph))  # compiling rewrites the graph
        spare.meta.update(graph.meta)
        try:
            return compile_graph(graph, *arguments, **named)
        except Exception as error:
            if not (cause := _cause(error)):
                raise
        warnings.warn(
            f"torch.compile cannot generate OpenCL for {cause}, so this graph is not fused.",
            stacklevel=2,
        )
        eager.keep_all_eager(spare)
        return compile_graph(spare, *arguments, **named)

    return compile_or_keep


class _Decompositions(dict[Any, Callable[..., Any]]):
    """Inductor pickles them for its cache's key, which some of its own rules do not allow."""

    def __init__(self) -> None:
        super().__init__(eager.without_tuned(decomposition.select_decomp_table()))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


class _Pass(CustomGraphPass, versions.SchedulerPass):
    """Inductor caches a graph only if its passes say what they depend on."""

    def __init__(self, run: Callable[[Any], Any]) -> None:
        self._run = run

    def __call__(self, graph: Any) -> Any:
        return self._run(graph)

    def uuid(self) -> bytes:
        return eager.own_code()


def _passes() -> dict[str, _Pass]:
    """They only gain speed, so each gives way to a pass of the user's."""
    passes = {"joint_custom_post_pass": _Pass(norm_gradients.recompute_masks)}
    if versions.CAN_REINDEX:
        passes["_pre_fusion_custom_pass"] = _Pass(norm_gradients.align_with_sums)
    return {name: x for name, x in passes.items() if not getattr(torch._inductor.config, name)}


def options_for_ocl(given: dict[str, Any]) -> dict[str, Any]:
    """The named arguments of Inductor's compile_fx()."""
    _ocl.init()
    settings = {**(given.get("config_patches") or {}), **_SETTINGS}
    with torch._inductor.config.patch(settings):
        if torch._inductor.config.cpp_wrapper or torch._inductor.virtualized.V.aot_compilation:
            raise NotImplementedError(_NO_AOT)
        decompositions = _Decompositions()
        settings |= _passes()
        if torch._inductor.config.max_autotune:
            _C.tune_freely(True)  # the graph's matmuls and convolutions are the eager ones
    inner = given.get("inner_compile", torch._inductor.compile_fx.compile_fx_inner)
    return given | {
        "config_patches": settings,
        "decompositions": decompositions,
        "inner_compile": _or_eager(_choosing_layouts(inner)),
    }
