"""Which operators of a graph run as they do without the compiler."""

import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch._inductor.custom_graph_pass import CustomGraphModulePass
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from .. import _C, _ocl
from .._codegen.code import SHORT_NAMES
from . import versions
from .aliases import is_view, unshare_arguments
from .epilogues import fuse_epilogues
from .norm_gradients import store_summed
from .statistics import fuse_statistics

aten = torch.ops.aten

# Their kernels beat what Inductor makes of them, which for a gradient often needs atomic additions.
_TUNED = (
    "_adaptive_avg_pool",
    "_embedding_bag",
    "_unsafe_index_put",
    "_upsample_",
    "adaptive_max_pool",
    "avg_pool",
    "col2im",
    "embedding_dense_backward",
    "fractional_max_pool",
    "grid_sampler",
    "index_add",
    "index_reduce",
    "max_pool",
    "reflection_pad",
    "replication_pad",
    "scatter_add",
    "scatter_reduce",
    "unfold_backward",
    "upsample_",
)
# Their maths is outside the library that generated kernels have.
_SPECIAL = ("special_", "digamma", "erfinv", "frexp", "i0", "igamma", "nextafter", "polygamma")
_SMALLEST_TRANSPOSE = 16


def _name(operator: object) -> str:
    return getattr(operator, "__name__", "").partition(".")[0]


def without_tuned(decompositions: Mapping[Any, Any]) -> dict[Any, Any]:
    return {op: rule for op, rule in decompositions.items() if not _name(op).startswith(_TUNED)}


def _tensors(node: Node) -> list[torch.Tensor]:
    values = tree_leaves([n.meta.get("val") for n in (node, *node.all_input_nodes)])
    return [value for value in values if isinstance(value, torch.Tensor)]


def _is_beyond_kernels(tensor: torch.Tensor) -> bool:
    if tensor.device.type != "ocl":
        return False
    lacks = tensor.dtype == torch.float64 and not _C.has_fp64(tensor.device.index)
    return lacks or tensor.dtype not in SHORT_NAMES


def _fastest_dim(tensor: torch.Tensor) -> int | None:
    """The contiguous one, if it is long enough for a tiled transposition."""
    for dim, (size, stride) in enumerate(zip(tensor.shape, tensor.stride(), strict=True)):
        is_long = not isinstance(size, int) or size >= _SMALLEST_TRANSPOSE
        if is_long and isinstance(stride, int) and stride == 1:
            return dim
    return None


def _argument(node: Node, place: int, name: str) -> Any:
    return node.args[place] if place < len(node.args) else node.kwargs.get(name)


def _stays_eager(node: Node) -> bool:
    name, tensors = _name(node.target), _tensors(node)
    if name.startswith((*_TUNED, *_SPECIAL, "_assert_async")) or node.target is aten.view.dtype:
        return True
    if any(map(_is_beyond_kernels, tensors)):
        return not is_view(node)
    if name == "_unsafe_masked_index_put_accumulate":
        return True
    if name in ("var", "var_mean"):  # Inductor's mean of nothing is 0
        return any(isinstance(size, int) and size == 0 for size in tensors[-1].shape)
    if name == "any":  # Inductor's is always bool
        return tensors[0].dtype == torch.uint8
    if name in ("scatter", "scatter_"):
        return "reduce" in node.kwargs
    if name in ("argmax", "argmin"):
        # A kernel would count places in the order of memory.
        return _argument(node, 1, "dim") is None and tensors[1].dim() > 1
    if name == "clone":
        dims = {_fastest_dim(tensor) for tensor in tensors}
        return len(dims) > 1 and None not in dims
    return False


def _operators_on_device(graph: GraphModule) -> list[Node]:
    return [
        node
        for node in graph.graph.nodes
        if isinstance(node.target, torch._ops.OpOverload)
        and any(tensor.device.type == "ocl" for tensor in _tensors(node))
    ]


def keep_all_eager(graph: GraphModule) -> None:
    for node in _operators_on_device(graph):
        gives_tensors = isinstance(node.meta.get("val"), torch.Tensor | tuple)
        if gives_tensors and str(node.target).startswith("aten.") and not is_view(node):
            node.meta["should_fallback"] = True


@functools.cache
def own_code() -> bytes:
    package = Path(__file__).parents[1]
    files = sorted([*package.glob("_compiler/*.py"), *package.glob("_codegen/*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


def _mark(node: Node) -> None:
    """Inductor does not know that an eager operator's result is the input that it changed.

    It would reuse that memory. So a marked operator must be one that it never makes in-place.
    """
    node.meta["should_fallback"] = True
    if node.target is aten.index_put.default:
        node.target = aten._index_put_impl.default
    versions.allow_eager(node.target)


class KeepEager(CustomGraphModulePass):
    def __call__(self, gm: GraphModule) -> None:
        fuse_epilogues(gm)
        fuse_statistics(gm)
        store_summed(gm.graph)
        for node in _operators_on_device(gm):
            if node.target is aten._unsafe_index_put.default:
                node.target = aten.index_put.default  # whose indices are checked
            if "should_fallback" in node.meta or _stays_eager(node):
                _mark(node)
            else:
                unshare_arguments(node)

    def uuid(self) -> tuple[object, ...]:
        """All that generated code depends on, for Inductor's caches. CPU graphs ask too."""
        count = _C.listed_device_count() if _ocl.is_initialized() else 0
        devices = map(_ocl.get_device_properties, range(count))
        return own_code(), *((d.schedule, d.has_fp64, d.multi_processor_count) for d in devices)
