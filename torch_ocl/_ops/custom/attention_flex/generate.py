"""Writes a `score_mod` or a `mask_mod` as OpenCL C, for kernels/attention/mods.cl.

The function is traced into PyTorch's primitives, which are few. A node's element is written only
when something asks for it, so that indexing an expression of captured tensors reads just what it
needs.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import _disable_current_modes

from ...._codegen.arithmetic import Arithmetic
from ...._codegen.code import FLOAT8S, SHORT_NAMES, CannotGenerateError, Code, Value, vector_type
from .mods import name_of

Index = tuple[Value, ...]

_POSITIONS = ("batch", "head", "query", "key")
_SAME_ELEMENTS = (
    "alias clone detach detach_ device_put lift_fresh_copy view_of _local_scalar_dense item"
)
_RESHAPES = ("view", "_unsafe_view", "reshape", "squeeze")
_FILLED = {"zeros": 0, "zeros_like": 0, "new_zeros": 0, "ones": 1, "ones_like": 1, "new_ones": 1}
_FILLED_WITH_LAST = ("full", "full_like", "new_full", "scalar_tensor", "fill")
_KEPT_WHOLE = {"index", "select", *_SAME_ELEMENTS.split(), *_RESHAPES, *_FILLED, *_FILLED_WITH_LAST}
# Their integers are arguments, as tracing makes a constant of an offset that moves.
_SHIFTS_AND_COMPARISONS = ("add", "sub", "eq", "ne", "lt", "le", "gt", "ge")
# Arithmetic's name for a primitive, or for a function of sizes.
_RENAMED = {
    "shift_left": "lshift",
    "shift_right_arithmetic": "rshift",
    "sym_max": "maximum",
    "sym_min": "minimum",
    "mod": "remainder",
}


class Argument(NamedTuple):
    """One that the code reads: a captured value, a tensor's size or stride, or a constant."""

    place: int
    method: str = ""
    dim: int = 0  # or the constant


class _Arithmetic(Arithmetic):
    def _check_divisor(self, divisor: Value) -> None:
        self.code.write(f"*stray |= to_bool({divisor} == 0);")


def _dtype(node: Node) -> torch.dtype:
    """Half types widen, as they do in all generated code."""
    value = node.meta["val"]
    if not isinstance(value, Tensor):
        kinds = {torch.SymInt: torch.int64, torch.SymBool: torch.bool, int: torch.int64}
        return kinds.get(type(value), torch.float32)
    if value.dtype in (torch.float64, *FLOAT8S) or value.dtype not in SHORT_NAMES:
        raise CannotGenerateError(f"a value of {value.dtype}")
    return torch.float32 if value.is_floating_point() else value.dtype


def _shape(node: Node) -> Sequence[int]:
    return getattr(node.meta["val"], "shape", ())


class _Writer:
    """One function, for vectors that lie along the queries or along the keys."""

    def __init__(self, module: GraphModule, inputs: list[Any], arguments: list[Argument]) -> None:
        """`inputs` has a Value for each of the kernel's own, and a place for each captured one."""
        self._module, self._arguments = module, arguments
        self._inputs = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        self._code = Code()
        self._code.open()
        self._math = _Arithmetic(self._code, doubles=False)
        self._zero = self._math.constant(0, torch.int32)
        self._element = functools.cache(self._write)

    def text(self, dtype: torch.dtype) -> str:
        [result] = self._module.graph.output_node().args
        if not isinstance(result, Node) or torch.Size(_shape(result)).numel() != 1:
            raise CannotGenerateError("a result that is not one number")
        value = self._math.to_dtype(self._element(result, self._zeros(result)), dtype)
        return " ".join([*self._code.close(), f"return {value};"])

    def _zeros(self, node: Node) -> Index:
        return (self._zero,) * len(_shape(node))

    def _named(self, argument: Argument) -> str:
        if argument not in self._arguments:
            self._arguments.append(argument)
        return f"given->c{self._arguments.index(argument)}"

    def _load(self, node: Node, place: int, at: Index) -> Value:
        dtype, name = _dtype(node), self._named(Argument(place))
        if not isinstance(node.meta["val"], Tensor) or node.meta.get("is_number"):
            return Value(f"({vector_type(dtype)})({name})", dtype)
        offset = self._zero
        for dim, index in enumerate(at):
            size, stride = (self._named(Argument(place, kind, dim)) for kind in ("size", "stride"))
            text = f"checked(saturated({index}), {size}, stray) * {stride}"
            offset = self._math.add(offset, self._code.value(text, torch.int32, index))
        reader = "one_of" if offset.is_uniform else "each_of"
        text = f"{reader}_{SHORT_NAMES[node.meta['val'].dtype]}({name}, {offset})"
        return self._code.value(text, dtype, offset)

    def _broadcast(self, node: Any, at: Index) -> Any:
        """A number stays as it is."""
        if not isinstance(node, Node):
            return node
        pairs = zip(_shape(node), at[len(at) - len(_shape(node)) :], strict=True)
        return self._element(node, tuple(self._zero if size == 1 else i for size, i in pairs))

    def _indexed(self, source: Node, indices: Sequence[Node | None], at: Index) -> Value:
        given = [index for index in indices if index is not None]
        if any(_shape(index) or _dtype(index) in (torch.bool, torch.uint8) for index in given):
            raise CannotGenerateError("an index that is not one integer")
        rest = iter(at)
        first = [next(rest) if index is None else self._element(index, ()) for index in indices]
        return self._element(source, (*first, *rest))

    def _moved(self, node: Node, name: str, at: Index) -> Value | None:
        """The element of a view."""
        source, *others = node.args
        assert isinstance(source, Node)
        how: Any = others[-1] if others else None
        if name in _SAME_ELEMENTS.split():
            return self._element(source, at or self._zeros(source))
        if name == "index":
            return self._indexed(source, how, at)
        if name == "select":
            dim = operator.index(others[0]) % len(_shape(source))  # type: ignore[arg-type]
            index = self._math.to_dtype(self._broadcast(how, ()), torch.int64)
            return self._element(source, (*at[:dim], index, *at[dim:]))
        if name == "transpose":
            return self._element(source, tuple(at[how.index(d)] for d in range(len(at))))
        if name == "broadcast_in_dim":
            return self._broadcast(source, tuple(at[d] for d in how))
        sizes = [[size for size in _shape(each) if size != 1] for each in (source, node)]
        if name not in _RESHAPES or sizes[0] != sizes[1]:
            return None
        kept = (i for size, i in zip(_shape(node), at, strict=True) if size != 1)
        return self._element(
            source, tuple(self._zero if n == 1 else next(kept) for n in _shape(source))
        )

    def _write(self, node: Node, at: Index) -> Value:
        name, dtype, math = name_of(node), _dtype(node), self._math
        if node.op == "placeholder":
            given = self._inputs[node]
            return given if isinstance(given, Value) else self._load(node, given, at)
        if node.op == "get_attr":
            constant = getattr(self._module, str(node.target))
            if constant.numel() != 1:
                raise CannotGenerateError("a constant of several elements")
            return math.constant(constant.item(), dtype)
        if name in _FILLED or name in _FILLED_WITH_LAST:
            return math.to_dtype(self._broadcast(_FILLED.get(name, node.args[-1]), at), dtype)
        if name in (*_KEPT_WHOLE, "transpose", "broadcast_in_dim"):
            if moved := self._moved(node, name, at):
                return moved
            raise CannotGenerateError(f"the operation {name}")
        if name in ("convert_element_type", "sym_float"):
            return math.to_dtype(self._broadcast(node.args[0], at), dtype)
        if not all(isinstance(x, Node | bool | int | float) for x in node.args) or node.kwargs:
            raise CannotGenerateError(f"the operation {name}")
        return math.to_dtype(
            self._computed(name, dtype, [self._broadcast(x, at) for x in node.args]), dtype
        )

    def _passed(self, number: int) -> Value:
        return Value(f"(ints)({self._named(Argument(-1, 'constant', number))})", torch.int32)

    def _computed(self, name: str, dtype: torch.dtype, operands: list[Any]) -> Value:
        math = self._math
        if name in _SHIFTS_AND_COMPARISONS:
            operands = [
                self._passed(x) if type(x) is int and abs(x) < 2**31 else x for x in operands
            ]
        if name == "isfinite":
            return math.lt(math.abs(*operands), torch.inf)
        if name == "div" and not dtype.is_floating_point:
            return math.truncdiv(*operands)
        if name == "div" and not isinstance(operands[1], Value) and abs(operands[1]) > 1e-30:
            return math.mul(operands[0], 1 / operands[1])  # as CUDA does
        if name == "pow" and not isinstance(operands[1], Value) and operands[1] in (2, 3):
            return functools.reduce(math.mul, operands[:1] * int(operands[1]))
        return getattr(math, _RENAMED.get(name, "truediv" if name == "div" else name))(*operands)


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    names = {op: getattr(op, "__name__", "").partition(".")[0] for op in decomposition_table}
    return {op: rule for op, rule in decomposition_table.items() if names[op] not in _KEPT_WHOLE}


def _example(value: Any, shapes: ShapeEnv, device: torch.device) -> Any:
    """Nothing may be assumed of a captured number."""
    if isinstance(value, Tensor):
        is_number = value.is_cpu and value.is_floating_point()
        return torch.empty(
            value.shape, dtype=torch.float32 if is_number else value.dtype, device=device
        )
    return shapes.create_unbacked_symint()


def _traced(
    function: Callable[..., Any],
    own: Sequence[Value],
    captured: Sequence[Any],
    device: torch.device,
) -> GraphModule:
    shapes = ShapeEnv()
    mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=shapes, static_shapes=True)
    try:
        with (
            _disable_current_modes(),
            torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Python, False),
            torch.autocast("ocl", enabled=False),
            torch.no_grad(),
            shapes.ignore_fresh_unbacked_symbols(),
            mode,
        ):
            examples = [torch.empty((), dtype=value.dtype, device=device) for value in own]
            examples += [_example(value, shapes, device) for value in captured]
            with TransformGetItemToIndex():
                return make_fx(function, _decompositions())(*examples)
    except Exception as error:  # the unfused form raises again, if the function is at fault
        raise CannotGenerateError(f"what it could not trace ({type(error).__name__})") from error


def _writes(node: Node) -> bool:
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    return is_operator and node.target._schema.is_mutable and name_of(node) != "detach_"  # type: ignore[union-attr]


def write(
    function: Callable[..., Any],
    kind: str,
    captured: Sequence[Any],
    device: torch.device,
    arguments: list[Argument],
) -> str:
    """The body for a `kind` of "mask", "score" or "derivative". It adds to `arguments`."""

    def own_inputs(along: str) -> list[Value]:
        score = [Value("score", torch.float32, is_uniform=False)] * (kind != "mask")
        places = [Value(f"at.{name}", torch.int32, is_uniform=name != along) for name in _POSITIONS]
        return score + places + [Value("(vec)(1)", torch.float32)] * (kind == "derivative")

    module = _traced(function, own_inputs(""), captured, device)
    if any(map(_writes, module.graph.nodes)):
        raise CannotGenerateError("an operation in place")
    given = module.graph.find_nodes(op="placeholder")[len(own_inputs("")) :]
    for node, value in zip(given, captured, strict=True):
        node.meta["is_number"] = isinstance(value, Tensor) and value.is_cpu
    first, second = (
        _Writer(module, [*own_inputs(along), *range(len(captured))], arguments).text(
            torch.bool if kind == "mask" else torch.float32
        )
        for along in ("query", "key")
    )
    return first if first == second else f"if (at.along_queries) {{ {first} }} {second}"
