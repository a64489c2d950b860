"""Moves pointwise operators into the product before them, where they would be a kernel alone."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from .._codegen.arithmetic import Arithmetic
from .._codegen.code import Code, Value
from .aliases import is_view

aten = torch.ops.aten

_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_PRODUCTS = (aten.mm.default, aten.addmm.default)
_READERS = (*_PRODUCTS, aten.bmm.default, aten.convolution.default)
_RESHAPES = (aten.view.default, aten.reshape.default, aten._unsafe_view.default)
_CAST = torch.ops.prims.convert_element_type.default
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_SAME_NAME = "abs add erf exp expm1 log log1p maximum minimum mul neg reciprocal relu rsqrt sigmoid"
# Arithmetic's name for each operator.
_OPERATIONS = {
    **{name: name for name in (*_SAME_NAME.split(), *_COMPARISONS, "sqrt", "sub", "tanh", "where")},
    **{"div": "truediv", "clamp_min": "maximum", "clamp_max": "minimum"},
}
_MOST_NODES = 32


def _name(node: Node) -> str:
    if isinstance(node.target, torch._ops.OpOverload) and node.target.namespace == "aten":
        return node.target.__name__.partition(".")[0]
    return ""


def _value(node: Node) -> Any:
    return node.meta.get("val")


def _is_constant(node: Node) -> bool:
    return node.target is aten.full.default and not node.all_input_nodes


def _same_shape(a: torch.Tensor, b: object) -> bool:
    return isinstance(b, torch.Tensor) and statically_known_true(sym_eq(a.shape, b.shape))


def _is_arithmetic(node: Node, dtype: torch.dtype) -> bool:
    """Whether an epilogue can compute it. Only constants may be broadcast."""
    name, value = _name(node), _value(node)
    is_small_power = node.target is aten.pow.Tensor_Scalar and node.args[1] in (2, 3)
    is_known = name in _OPERATIONS or is_small_power or node.target is _CAST
    if not (_is_constant(node) or (is_known and not node.kwargs)):
        return False
    dtypes = (torch.bool,) if name in _COMPARISONS else (dtype, torch.float32)
    return value.dtype in dtypes and all(
        _is_constant(source) or _same_shape(value, _value(source))
        for source in node.all_input_nodes
    )


def _sources(node: Node) -> list[Node]:
    return node.all_input_nodes[: 1 if node.target in _RESHAPES else None]


def _readers(node: Node) -> Iterator[Node]:
    for user in node.users:
        yield from _readers(user) if is_view(user) else (user,)


def _ends_a_kernel(node: Node) -> bool:
    """Whether its value must be stored, so that no later kernel would compute it in passing."""
    value, readers = _value(node), list(_readers(node))
    return (
        isinstance(value, torch.Tensor)
        and value.device.type == "ocl"
        and value.dtype in _DTYPES
        and _is_arithmetic(node, value.dtype)
        and _is_dense(value)
        and (any(r.target in _READERS for r in readers) or {r.op for r in readers} == {"output"})
    )


def _is_dense(value: torch.Tensor) -> bool:
    wanted = torch._prims_common.make_contiguous_strides_for(value.shape)
    return statically_known_true(sym_eq(value.stride(), wanted))


class _Chain:
    """The pointwise nodes that lead to `last`, and the tensors that they start from."""

    def __init__(self, last: Node) -> None:
        self.last, self.dtype = last, _value(last).dtype
        inner, leaves, waiting = set[Node](), set[Node](), [last]
        while waiting and len(inner) <= _MOST_NODES:
            node = waiting.pop()
            if node.target not in _RESHAPES and not _is_arithmetic(node, self.dtype):
                leaves.add(node)
            elif node not in inner:
                inner.add(node)
                waiting += _sources(node)
        self.inner, self.leaves = sorted(inner), [] if waiting else sorted(leaves)

    def needed_elsewhere(self) -> set[Node]:
        needed = set[Node]()
        for node in sorted([*self.leaves, *self.inner], reverse=True)[1:]:
            if any(user in needed or user not in self.inner for user in node.users):
                needed.add(node)
        return needed

    def paths_from(self, product: Node) -> dict[Node, list[Node]]:
        """For each node that depends on the product, the reshapes that lead to its shape."""
        paths: dict[Node, list[Node]] = {product: []}
        for node in self.inner:
            for source in filter(paths.__contains__, _sources(node)):
                paths[node] = paths[source] + [node] * (node.target in _RESHAPES)
        return paths

    def text(self, product: Node) -> str:
        code = Code()
        code.open()
        arithmetic = Arithmetic(code, doubles=False)
        values = {leaf: Value("x" if leaf is product else "y", self.dtype) for leaf in self.leaves}
        for node in self.inner:
            if node.target in _RESHAPES:
                values[node] = values[node.all_input_nodes[0]]
                continue
            given: list[Any] = [values[x] if isinstance(x, Node) else x for x in node.args]
            if _is_constant(node):
                values[node] = arithmetic.constant(given[1], _value(node).dtype)
            elif node.target is _CAST:
                values[node] = arithmetic.to_dtype(*given)
            elif node.target is aten.pow.Tensor_Scalar:
                values[node] = functools.reduce(arithmetic.mul, given[:1] * int(given[1]))
            else:
                values[node] = getattr(arithmetic, _OPERATIONS[_name(node)])(*given)
        return " ".join([*code.close(), f"return {values[self.last]};"])


def _insert(before: Node, target: Any, *arguments: Any) -> Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, arguments)
    with _value(before).fake_mode:
        node.meta["val"] = target(*map_arg(arguments, _value))
    return node


def _fuse(chain: _Chain) -> None:
    # The other tensor must exist by the time of the product.
    *others, product = chain.leaves
    if product.target not in _PRODUCTS or product.kwargs:
        return
    if not all(_value(n).dtype == chain.dtype and _is_dense(_value(n)) for n in chain.leaves):
        return
    needed, paths = chain.needed_elsewhere(), chain.paths_from(product)
    if any(node.target not in (*_PRODUCTS, *_RESHAPES) for node in needed & paths.keys()):
        return  # a kernel would remain
    *bias, a, b = product.args
    operands = a, b, next(iter(bias), None), next(iter(others), None)
    fused = _insert(
        product,
        torch.ops.ocl._product_then.default,
        *(*operands, chain.text(product), product in needed),
    )
    result = _insert(product, operator.getitem, fused, 0)
    if product in needed:
        product.replace_all_uses_with(_insert(product, operator.getitem, fused, 1))
    for reshape in paths[chain.last]:
        result = _insert(chain.last, reshape.target, result, *reshape.args[1:])
    chain.last.replace_all_uses_with(result)
    for node in [*reversed(chain.inner), product]:
        if not node.users:
            node.graph.erase_node(node)


def fuse_epilogues(module: GraphModule) -> None:
    settings = torch._inductor.config
    if not settings.epilogue_fusion or settings.emulate_precision_casts:
        return
    for node in module.graph.nodes:
        if _ends_a_kernel(node) and 1 <= len((chain := _Chain(node)).leaves) <= 2:
            _fuse(chain)
