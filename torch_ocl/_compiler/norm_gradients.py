"""Cuts what a batch norm's gradient reads. It takes two passes: one for sums, one for the result.

Both need the incoming gradient. Inductor stores it or computes it twice by how many tensors it is
made of, whatever their sizes.
"""

from typing import Any

import sympy
import torch
from torch._inductor import ir
from torch._inductor.dependencies import MemoryDep
from torch._inductor.scheduler import BaseSchedulerNode, SchedulerNode
from torch._inductor.virtualized import V
from torch.fx import Graph, Node

from .. import _ocl
from .aliases import bases_of
from .versions import hint

aten = torch.ops.aten

_CAST = torch.ops.prims.convert_element_type.default
_SAME_ELEMENTS = (_CAST, aten.alias.default, aten.view.default, aten.reshape.default)
_REDUCTIONS = (aten.sum.dim_IntList, aten.var_mean.correction)
_GAINFUL_READS = 2.25  # in units of its own size; storing costs a write and a read
_LIGHT_SHARE = 32  # a tensor this many times smaller is read from the cache
_LEAST_ELEMENTS = 1 << 20  # a smaller tensor is still in the cache for the second pass
_MARK = "is_stored_by_its_sums"


def _elements(node: Node) -> int:
    """0 unless it is a tensor of a fixed size."""
    value = node.meta.get("val")
    is_fixed = isinstance(value, torch.Tensor) and all(type(n) is int for n in value.shape)
    return value.numel() if is_fixed else 0  # type: ignore[union-attr]


def _bytes(node: Node) -> int:
    return _elements(node) * node.meta["val"].itemsize


def _is_gpu(device: torch.device) -> bool:
    return device.type == "ocl" and _ocl.get_device_properties(device).schedule == "gpu"


def _is_large_on_gpu(node: Node) -> bool:
    return _elements(node) >= _LEAST_ELEMENTS and _is_gpu(node.meta["val"].device)


def _is_pointwise(node: Node) -> bool:
    return node.target in _SAME_ELEMENTS or torch.Tag.pointwise in getattr(node.target, "tags", ())


def _behind(node: Node, *targets: object) -> Node:
    while node.target in targets:
        node = node.all_input_nodes[0]
    return node


def _sources(last: Node) -> list[Node]:
    """The tensors that a kernel would read to compute it.

    Smaller tensors are taken as they are, and so are those that another kernel needs stored.
    """
    inner, sources, waiting = set[Node](), set[Node](), [last]
    while waiting:
        node = waiting.pop()
        is_fused = all(_is_pointwise(user) or user.target in _REDUCTIONS for user in node.users)
        if not (is_fused and _is_pointwise(node) and _elements(node) == _elements(last)):
            sources.add(node)
        elif node not in inner:
            inner.add(node)
            waiting += node.all_input_nodes
    return [source for source in sources if _elements(source) > 1]


def _is_normalised(node: Node) -> bool:
    return any(
        user.target is aten.var_mean.correction
        or (user.target in _SAME_ELEMENTS and _is_normalised(user))
        for user in node.users
    )


def recompute_masks(graph: Graph) -> None:
    """In a joint graph, takes ReLU's mask from the norm's input, which both passes read anyway."""
    for mask in graph.find_nodes(op="call_function", target=aten.le.Scalar):
        relu = _behind(mask.all_input_nodes[0], aten.alias.default)
        if mask.args[1] != 0 or relu.target is not aten.relu.default or not _is_large_on_gpu(relu):
            continue
        [before] = relu.all_input_nodes
        large = [source for source in _sources(before) if _elements(source) >= _elements(relu)]
        if len(large) == 1 and _is_normalised(large[0]):
            mask.update_arg(0, before)


def _stored(value: ir.TensorBox) -> ir.TensorBox:
    """A lowering."""
    value.realize()
    if isinstance(buffer := getattr(value.data, "data", None), ir.ComputedBuffer):
        vars(buffer)[_MARK] = True
    return value


vars(_stored)["_inductor_lowering_function"] = True


def _is_given(node: Node) -> bool:
    return any(base.op == "placeholder" for base in bases_of(node))


def _store(value: Node) -> None:
    with value.graph.inserting_before(value.next):
        stored = value.graph.call_function(_stored, (value,))
    stored.meta["val"] = value.meta["val"]
    value.replace_all_uses_with(stored, lambda reader: reader is not stored)


def store_summed(graph: Graph) -> None:
    """Stores a gradient that is summed over the batch and read again, if that moves fewer bytes.

    Behind a residual connection it is made of three tensors, and the next one of five.
    """
    for total in graph.find_nodes(op="call_function", target=aten.sum.dim_IntList):
        dims: Any = total.args[1]
        summed = total.all_input_nodes[0]
        value = _behind(summed, _CAST)
        is_read_again = len(summed.users) > 1 or len(value.users) > 1
        if not (dims and 0 in dims and is_read_again and _is_large_on_gpu(summed)):
            continue
        sources = _sources(summed)
        # What depends on a row's reduction belongs in that reduction's kernel.
        is_free = all(_elements(x) == _elements(value) or _is_given(x) for x in sources)
        if is_free and sum(map(_bytes, sources)) >= _GAINFUL_READS * _bytes(value):
            _store(value)


def heavy_reads(value: ir.IRNode, reads: int) -> int:
    """How many reads count towards storing a value. Light ones do not, where that cannot pay."""
    if not isinstance(value, ir.Pointwise) or not _is_gpu(value.get_device_or_error()):
        return reads
    if (elements := hint(value.get_numel())) < _LEAST_ELEMENTS:
        return reads
    sizes = (hint(V.graph.get_numel(name)) for name in value.inner_fn_opcount().read_buffers)
    heavy = sum(_LIGHT_SHARE * size > elements for size in sizes)
    return heavy if 0 < heavy < _GAINFUL_READS else reads


def _take_loops(writer: SchedulerNode, read: MemoryDep) -> bool:
    """Gives the writer the reader's loops, if those visit each element once."""
    steps = [read.index.coeff(loop) for loop in read.var_names]
    if not all(x.is_Integer for x in (*steps, *read.size)):
        return False
    in_memory = sorted(range(len(steps)), key=steps.__getitem__, reverse=True)
    sizes = [read.size[loop] for loop in in_memory]
    index = sum(
        read.var_names[loop] * sympy.prod(sizes[i + 1 :]) for i, loop in enumerate(in_memory)
    )
    if index != read.index or sympy.prod(sizes) != sympy.prod(writer.get_ranges()[0]):
        return False
    writer.apply_loop_reindexing(sizes)
    writer.apply_new_loop_order([in_memory.index(loop) for loop in range(len(sizes))])
    writer.refresh_dependencies(normalize=True, need_clear_tiling_cache=False)
    return True


def align_with_sums(nodes: list[BaseSchedulerNode]) -> list[BaseSchedulerNode]:
    """Lets the kernel that sums a stored gradient be the one that stores it."""
    plain = [node for node in nodes if isinstance(node, SchedulerNode)]
    writers = {
        node.node.get_name(): node
        for node in plain
        if node.node and vars(node.node).get(_MARK) and not node.is_reduction()
    }
    for node in filter(SchedulerNode.is_reduction, plain):
        for read in node.read_writes.reads:
            is_marked = isinstance(read, MemoryDep) and read.name in writers
            if is_marked and _take_loops(writers[read.name], read):
                del writers[read.name]
    return nodes
