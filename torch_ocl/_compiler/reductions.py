"""Inductor's reductions. Each lane accumulates; then the lanes merge, then a team's members."""

from collections.abc import Callable, Sequence

import sympy
import torch
from torch._inductor.ir import Reduction, get_reduction_combine_fn
from torch._inductor.virtualized import OpsWrapper

from .._codegen.code import CannotGenerateError, Value, vector_type
from .loops import RESULT_DEPTH
from .memory import Memory
from .scope import Scope

State = Sequence[Value]
Merge = Callable[[State, State], State]
Result = Value | tuple[Value, ...]

_SIMPLE = ("any", "max", "min", "prod", "sum", "xor_sum")
_REPEATS_COUNT = ("prod", "sum", "xor_sum")
_LONGEST_PLAIN_SUM = 256  # terms in one lane
_ELEMENTS = {"vec": "scalar", "ints": "int", "longs": "long"}


class Reductions(Memory):
    def __init__(self, kernel: Scope) -> None:
        super().__init__(kernel)
        self._results: dict[object, Result] = {}
        self._merges: list[Callable[[], None]] = []

    def end_loop(self, depth: int) -> None:
        super().end_loop(depth)
        for merge in self._merges:
            merge()
        self._merges, self._results = [], {}

    def reduction(
        self, dtype: torch.dtype, src_dtype: torch.dtype, reduction_type: str, value: Result
    ) -> Result:
        key = (src_dtype, reduction_type, value)
        if key not in self._results:
            values = value if isinstance(value, tuple) else (value,)
            if reduction_type in _SIMPLE:
                self._results[key] = self._simple(reduction_type, src_dtype, *values)
            elif reduction_type.startswith("arg"):
                self._results[key] = self._arg(reduction_type, src_dtype, *values)
            elif reduction_type.startswith("welford"):
                self._results[key] = self._moments(values)
            else:
                raise CannotGenerateError(f"the reduction {reduction_type}")
        return self._results[key]

    def store_reduction(self, name: str, index: sympy.Expr, value: Value) -> None:
        """The value is final only after the loop, so any cast waits until then."""
        self.mask = None
        self._merges.append(lambda: self._store(name, index, value, RESULT_DEPTH))

    def _simple(self, kind: str, dtype: torch.dtype, value: Value) -> Value:
        dtype = torch.bool if kind == "any" else dtype
        if vector_type(value.dtype) != vector_type(dtype) or kind == "any":
            value = self.to_dtype(value, dtype)
        start = self.constant(Reduction.default_accumulator(kind, dtype), dtype)
        if kind in _REPEATS_COUNT:
            value = self._within_row(value, start)
        combine = get_reduction_combine_fn(kind, dtype)

        def merge(a: State, b: State) -> State:
            return [OpsWrapper._unwrap(combine(a[0], b[0]))]

        [total] = state = self._start(start)
        is_float_sum = kind == "sum" and dtype.is_floating_point
        terms = self.kernel.space.r.slots
        is_short = bool(terms.is_Integer and terms <= _LONGEST_PLAIN_SUM)
        if is_float_sum and not is_short:
            [lost] = self._start(start)
            self.code.write(f"add_exactly(&{total}, &{lost}, {value});")
            mended = f"{total} += fabs({total}) < HIGHEST ? {lost} : (vec)0;"
            self._merges.append(lambda: self.code.write(mended))
        else:
            self._assign(state, merge(self._current(state), [value]))
        # A driver may add a sub-group's terms in a row, which rounds more than our tree does.
        self._merges.append(lambda: self._finish(state, merge, is_float_sum and is_short))
        return total

    def _arg(self, kind: str, dtype: torch.dtype, value: Value, at: Value | None = None) -> Result:
        places = torch.int64 if self.kernel.is_long else torch.int32
        at = self.to_dtype(at, places) if at else self.index_expr(self.kernel.space.r.flat, places)
        combine = get_reduction_combine_fn(kind, dtype)

        def merge(a: State, b: State) -> State:
            return OpsWrapper._unwrap(combine(tuple(a), tuple(b)))

        best, place = state = self._start(
            self.constant(Reduction.default_accumulator(kind, dtype), dtype),
            self.constant(torch.iinfo(places).max, places),
        )
        self._assign(state, merge(self._current(state), [value, at]))
        self._merges.append(lambda: self._finish(state, merge))
        if kind.endswith("_with_value"):
            return best, place
        return best if kind.endswith("_value") else place

    def _moments(self, values: State) -> Result:
        """Welford's mean, sum of squared deviations and count, of numbers or of such triples."""
        dtype = torch.promote_types(values[0].dtype, torch.float32)
        zero, one = self.constant(0, dtype), self.constant(1, dtype)
        state = self._start(zero, zero, zero)
        mean, squares, count = now = self._current(state)
        if len(values) == 1:
            more = self.add(count, one)
            gap = self.sub(values[0], mean)
            moved = self.fma(gap, self.reciprocal(more), mean)
            after: State = [moved, self.fma(gap, self.sub(values[0], moved), squares), more]
        else:
            after = self._merged_moments(now, values)
        self._assign(state, [self._within_row(a, b) for a, b in zip(after, now, strict=True)])
        self._merges.append(lambda: self._finish(state, self._merged_moments))
        return tuple(state)

    def _merged_moments(self, a: State, b: State) -> State:
        count, gap = self.add(a[2], b[2]), self.sub(b[0], a[0])
        share = self.truediv(b[2], self.maximum(count, 1))
        # In this order, an empty side gives zero before the square can overflow.
        between = self.mul(self.mul(gap, self.mul(a[2], share)), gap)
        return [self.fma(gap, share, a[0]), self.add(self.add(a[1], b[1]), between), count]

    def _within_row(self, value: Value, otherwise: Value) -> Value:
        space = self.kernel.space
        if space.along is not space.r or not space.r.has_tail:
            return value
        origin = Value("", torch.bool, self.code.depth, is_uniform=False)
        inside = self.code.value(f"to_bool((ints)IOTA < {self.kernel.count})", torch.bool, origin)
        return self.where(inside, value, otherwise)

    def _start(self, *starts: Value) -> list[Value]:
        """Declares accumulators, and returns them as they are once finished."""
        state = []
        for start in starts:
            name = self.code.name("total")
            self.code.write(f"{vector_type(start.dtype)} {name} = {start};", depth=RESULT_DEPTH)
            is_uniform = self.kernel.space.along is self.kernel.space.r
            state.append(Value(name, start.dtype, RESULT_DEPTH, is_uniform))
        return state

    def _current(self, state: State, template: str = "{part}") -> State:
        """Something of each accumulator, as it is in the innermost block."""
        origin = Value("", torch.bool, self.code.depth, is_uniform=False)
        texts = [
            template.format(part=part, V=vector_type(part.dtype), place=place)
            for place, part in enumerate(state)
        ]
        if template == "{part}":
            return [Value(part.text, part.dtype, origin.depth, False) for part in state]
        return [self.code.value(t, p.dtype, origin) for t, p in zip(texts, state, strict=True)]

    def _assign(self, state: State, values: State) -> None:
        self.code.write(*(f"{part} = {value};" for part, value in zip(state, values, strict=True)))

    def _finish(self, state: State, merge: Merge, is_plain_sum: bool = False) -> None:
        code, space = self.code, self.kernel.space
        if space.r.lanes > 1:
            with code.block("UNROLL for (int left = LANES; left > 1; left /= 2)"):
                sides = (self._current(state, s + "_LANES({V}, {part})") for s in ("EVEN", "ODD"))
                self._assign(state, merge(*sides))
        if self.kernel.on_cpu:
            return
        is_wide = space.x.lanes > 1  # each lane is a result of its own
        kinds = (vector_type(part.dtype) for part in state)
        shared = [
            self.kernel.scratch(kind if is_wide else _ELEMENTS[kind], place)
            for place, kind in enumerate(kinds)
        ]
        if is_plain_sum and space.along is space.r:
            team = f"(Team){{{shared[0]}, members, member, 0}}"
            code.write(f"{state[0]} = across_team({team}, FIRST({state[0]}), true);")
            return
        pairs = list(zip(state, shared, strict=True))
        share = [f"{scratch}[id] = {'FIRST' * (not is_wide)}({part});" for part, scratch in pairs]
        barrier = "barrier(CLK_LOCAL_MEM_FENCE);"
        code.write(barrier, *share, barrier)
        with code.block("EACH_HALF(step, members)"):
            with code.block("if (member < step)"):
                others = [
                    self._current([part], f"({{V}}){scratch}[id + step * apart]")[0]
                    for part, scratch in pairs
                ]
                self._assign(state, merge(self._current(state), others))
                code.write(*share)
            code.write(barrier)
        code.write(*(f"{part} = {scratch}[id - member * apart];" for part, scratch in pairs))
