"""Inductor's operations on memory and indices: loads, stores, masks and checks."""

from collections.abc import Callable

import sympy
import torch
from torch._inductor.virtualized import V

from .._codegen.arithmetic import Arithmetic
from .._codegen.code import FLOAT8S, SHORT_NAMES, CannotGenerateError, Value, vector_type
from .axes import exact_quotient, index_symbol, spacing
from .indices import IndexPrinter, Variable, fits_int, needs_long
from .scope import Scope


class Memory(Arithmetic):
    def __init__(self, kernel: Scope) -> None:
        super().__init__(kernel.code, kernel.doubles)
        self.kernel = kernel
        self.mask: Value | None = None  # the lanes that may touch memory
        self._in_range: dict[sympy.Symbol, Value] = {}  # for each checked index
        self._sizes: dict[sympy.Symbol, sympy.Expr] = {}  # of what each loaded index is into
        self._stored: dict[str, Value] = {}
        self._stored_earlier: set[str] = set()  # by a loop that has ended

    def end_loop(self, depth: int) -> None:
        self._stored_earlier |= {name for name, v in self._stored.items() if v.depth > depth}
        self._stored = {name: v for name, v in self._stored.items() if v.depth <= depth}

    def index_expr(self, expr: sympy.Expr, dtype: torch.dtype) -> Value:
        index = self.kernel.space.resolved(expr)
        kind = vector_type(dtype)
        if index.is_number:
            return self.constant(int(index) if index.is_Integer else float(index), dtype)
        if not index.free_symbols & self.kernel.variables.keys():
            is_whole = index.is_integer or not dtype.is_floating_point
            number = self.kernel.size(index) if is_whole else self.kernel.number(index, True)
            return self._result(f"({kind})({number})", dtype)
        # Unlike an address, a value such as arange's may be any number.
        is_long = self._is_long(index) or not fits_int(index, self._limits())
        text = self._printer(index, is_long, all_lanes=True)(index)
        own = torch.int64 if is_long else torch.int32
        value = self.code.value(f"({vector_type(own)})({text})", own, self._origin(index))
        return self.to_dtype(
            value, torch.float32 if dtype.itemsize == 2 and kind == "vec" else dtype
        )

    value_expr = index_expr

    def masked(self, mask: Value, body: Callable[[], Value], other: float) -> Value:
        before = self.mask
        self.mask = self._both(before, self.to_dtype(mask, torch.bool))
        value = body()
        self.mask = before
        return self.where(mask, value, self.constant(other, value.dtype))

    def indirect_indexing(
        self, x: Value, size: sympy.Expr, check: bool = True, wrap_neg: bool = True
    ) -> sympy.Symbol:
        given = index = self.to_dtype(x, torch.int64)
        if wrap_neg:
            wrapped = self.add(given, self.index_expr(size, torch.int64))
            index = self.where(self.lt(given, 0), wrapped, given)
        index = self.code.value(f"(longs)({index})", torch.int64, index)
        symbol = index_symbol(f"loaded_{index}")
        lanes = None if index.is_uniform else index.text
        self.kernel.variables[symbol] = Variable(f"FIRST({index})", lanes, True, index.depth)
        self._sizes[symbol] = size
        if check:
            self._in_range[symbol] = self._checked(index, given, size)
        return symbol

    def check_bounds(self, expr: sympy.Expr, size: sympy.Expr, lower: bool, upper: bool) -> None:
        """Nothing ties the check to the access that it is for, so it guards all that follow."""
        if lower or upper:
            index = self.index_expr(expr, torch.int64)
            self.mask = self._both(self.mask, self._checked(index, index, size))

    def load(self, name: str, index: sympy.Expr) -> Value:
        if name in self._stored:
            return self._stored[name]
        if name in self._stored_earlier:
            self.kernel.must_keep_buffers.add(name)
        dtype = V.graph.get_dtype(name)
        kind, short = vector_type(dtype), SHORT_NAMES[dtype]
        if V.graph.get_buffer(name).get_device().type == "cpu":
            return Value(f"({kind})({self.kernel.host_number(name)})", dtype)
        data, index = self.kernel.args.input(name), self.kernel.space.resolved(index)
        self.kernel.read_buffers.add(name)
        origin, mask, step = self._origin(index), self._mask_for(index), self._step(index)
        count = self.kernel.count
        if step == 0:
            text = f"({kind})get_{short}({self._address(data, index)})"
        elif step == 1 and self._is_whole(index, count):
            self.kernel.aligned.add(data)
            text = f"READ_WHOLE({short}, {self._address(data, index)})"
        elif step == 1:
            text = f"read_{short}({self._address(data, index)}, 1, {count})"
        elif self._is_long(index):
            text = f"gather_where_{short}({data}, {self._offsets(index, True)}, 1)"
        else:
            text = f"gather_{short}({data}, {self._offsets(index, False)})"
        if mask is None:
            return self.code.value(text, dtype, origin)
        if mask.is_uniform:
            text = f"FIRST({mask}) ? {text} : ({kind})0"
        else:
            some = f"gather_where_{short}({data}, {self._offsets(index, True)}, {mask})"
            text = f"all_lanes({mask}) ? {text} : {some}" if step in (0, 1) else some
        return self.code.value(text, dtype, origin, mask)

    def load_seed(self, name: str, offset: int) -> Value:
        return self.load(name, sympy.Integer(offset))

    def store(self, name: str, index: sympy.Expr, value: Value, mode: str | None = None) -> None:
        if mode is not None:
            raise CannotGenerateError(f"a store of the kind {mode}")
        self._store(name, index, value, self.code.depth)

    def _store(self, name: str, index: sympy.Expr, value: Value, depth: int) -> None:
        kernel, dtype = self.kernel, V.graph.get_dtype(name)
        may_stay_wide = dtype.is_floating_point and dtype not in FLOAT8S
        if vector_type(value.dtype) != vector_type(dtype) or not may_stay_wide:
            value = self.to_dtype(value, dtype)
        kernel.store_buffer_names.add(name)
        for alias in (name, *kernel.mutated_by(name)):
            self._stored[alias] = Value(value.text, dtype, value.depth, value.is_uniform)
        if name in V.graph.removed_buffers:
            return
        data, index, short = (
            kernel.args.output(name),
            kernel.space.resolved(index),
            SHORT_NAMES[dtype],
        )
        mask, step = self._mask_for(index), self._step(index)
        count = kernel.count if depth >= kernel.vector_depth else "1"
        if step is None or (mask and not mask.is_uniform):
            offsets = self._offsets(index, True)
            text = f"scatter_where_{short}({data}, {offsets}, {mask or 1}, {count}, {value});"
        else:
            address = self._address(data, index)
            text = f"if (FIRST({mask})) " if mask else ""
            if count == "1":
                text += f"put_{short}({address}, FIRST({value}));"
            elif step == 1 and self._is_whole(index, count):
                kernel.aligned.add(data)
                text += f"WRITE_WHOLE({short}, {address}, {value});"
            else:
                text += f"write_{short}({address}, {kernel.text(step)}, {count}, {value});"
        kernel.defer_store(name, text, depth)

    def _checked(self, index: Value, given: Value, size: sympy.Expr) -> Value:
        limit = self.index_expr(size, torch.int64)
        fine = self.logical_and(self.ge(index, 0), self.lt(index, limit))
        self._require(fine, given, f"FIRST({limit})")
        return fine

    def _check_divisor(self, divisor: Value) -> None:
        # The message's number differs between processes, and this code is cached.
        message = self.kernel.number("ocl.DIVISION_BY_ZERO", is_floating=False)
        self._require(self.ne(divisor, 0), self.constant(0, torch.int64), message)

    def _require(self, fine: Value, given: Value, size: str) -> None:
        excused = self.logical_or(fine, self.logical_not(self.mask)) if self.mask else fine
        line = f"require({excused}, {given}, {size}, {self.kernel.faults()});"
        self.code.write(line, depth=excused.depth)

    def _both(self, a: Value | None, b: Value) -> Value:
        return self.logical_and(a, b) if a else b

    def _mask_for(self, index: sympy.Expr) -> Value | None:
        mask = self.mask
        for symbol in sorted(index.free_symbols & self._in_range.keys(), key=str):
            mask = self._both(mask, self._in_range[symbol])
        return mask

    def _variables_of(self, index: sympy.Expr) -> dict[sympy.Symbol, Variable]:
        return {s: v for s, v in self.kernel.variables.items() if s in index.free_symbols}

    def _origin(self, index: sympy.Expr) -> Value:
        """An operand that varies as the index does."""
        used = self._variables_of(index).values()
        depth = max((variable.depth for variable in used), default=0)
        return Value("", torch.int64, depth, not any(variable.lanes for variable in used))

    def _step(self, index: sympy.Expr) -> sympy.Expr | None:
        """The distance between lanes; None if it is uneven."""
        varying = {symbol for symbol, v in self._variables_of(index).items() if v.lanes}
        inner = self.kernel.space.along.inner
        return None if varying - {inner} else spacing(index, inner) if varying else sympy.S.Zero

    def _is_whole(self, index: sympy.Expr, count: str) -> bool:
        """Whether a GPU's vector there is full, and as aligned as its tensor."""
        along = self.kernel.space.along
        if self.kernel.on_cpu or count != "LANES":
            return False
        return exact_quotient(index.subs(along.inner, 0), sympy.Integer(along.lanes)) is not None

    def _limits(self) -> dict[sympy.Symbol, sympy.Expr]:
        space = self.kernel.space
        rows = {axis.outer: axis.rows for axis in (space.x, space.r)}
        return rows | {space.along.inner: space.along.width} | self._sizes

    def _is_long(self, index: sympy.Expr) -> bool:
        return self.kernel.is_long or needs_long(index, self._limits())

    def _printer(self, index: sympy.Expr, is_long: bool, all_lanes: bool) -> IndexPrinter:
        return IndexPrinter(self._variables_of(index), self.kernel.size, is_long, all_lanes)

    def _address(self, data: str, index: sympy.Expr) -> str:
        offset = self._printer(index, self._is_long(index), all_lanes=False)(index)
        return data if index == 0 else f"{data} + ({offset})"

    def _offsets(self, index: sympy.Expr, as_longs: bool) -> str:
        is_long = self._is_long(index)
        text = f"({'longs' if is_long else 'ints'})({self._printer(index, is_long, True)(index)})"
        return f"to_longs({text})" if as_longs and not is_long else text
