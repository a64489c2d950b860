"""A kernel's iteration space: the axis x of its results, and the axis r that it reduces.

Vectors run along one of them. That one is cut into rows, so that within a row most accesses are
evenly spaced: its index is `outer * width + inner`.
"""

from collections.abc import Iterable, Sequence

import sympy
from torch._inductor.virtualized import V
from torch.utils._sympy.functions import FloorDiv, Identity, ModularIndexing

from .versions import hint

_NARROWEST_ROW = 4
_COLUMNS_FOR_VECTORS = 8192  # fewer would leave too few work-groups to fill a GPU


def index_symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, integer=True, nonnegative=True)


def exact_quotient(whole: sympy.Expr, part: sympy.Expr) -> sympy.Expr | None:
    """None unless `part` divides `whole` for all values of their symbols."""
    terms = sympy.Add.make_args(sympy.expand(whole / part))
    if all(term.as_numer_denom()[1] == 1 for term in terms):
        return sympy.Add(*terms)
    if part.is_Add and (reduced := sympy.cancel(whole / part)).as_numer_denom()[1] == 1:
        return reduced
    return None


def spacing(index: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr | None:
    """How far `index` moves for each step of `symbol`; None if that varies."""
    step = index.coeff(symbol)
    return None if step.has(symbol) or sympy.expand(index - step * symbol).has(symbol) else step


class Axis:
    def __init__(self, name: str, length: sympy.Expr) -> None:
        self.length = length
        self.flat = index_symbol(name)
        self.outer, self.inner = index_symbol(f"{name}_row"), index_symbol(f"{name}_at")
        self.width: sympy.Expr = sympy.S.One
        self.rows: sympy.Expr = length
        self.lanes = 1

    @property
    def vectors_per_row(self) -> sympy.Expr:
        return FloorDiv(self.width + self.lanes - 1, self.lanes)

    @property
    def slots(self) -> sympy.Expr:
        """How many vectors cover the axis."""
        return self.rows * self.vectors_per_row

    @property
    def has_tail(self) -> bool:
        return exact_quotient(self.width, sympy.Integer(self.lanes)) is None

    def unflattened(self, sizes: Sequence[sympy.Expr]) -> list[sympy.Expr]:
        """The indices of a node's loops over `sizes`."""
        indices, step = [], sympy.S.One
        for place in reversed(range(len(sizes))):
            index = ModularIndexing(self.flat, step, sizes[place])
            indices.append(index if place else FloorDiv(self.flat, step))
            step *= sizes[place]
        return indices[::-1]

    def cut_to_suit(self, indices: Iterable[sympy.Expr]) -> None:
        """Takes the shortest period of any index as the width, if it is worth a vector."""
        periods = {self.length}
        for index in indices:
            for term in index.atoms(FloorDiv, ModularIndexing):
                base, divisor, *modulus = term.args
                if base.has(self.flat):
                    periods |= {divisor, *(divisor * m for m in modulus)}
        periods = {
            period
            for period in periods
            if hint(period) >= _NARROWEST_ROW and exact_quotient(self.length, period) is not None
        }
        self.width = min(periods, key=lambda p: (hint(p), str(p)), default=self.length)
        self.rows = exact_quotient(self.length, self.width) if periods else sympy.S.One

    def leave_whole(self) -> None:
        self.width, self.rows, self.lanes = sympy.S.One, self.length, 1

    def in_rows(self, index: sympy.Expr) -> sympy.Expr:
        """`index` in terms of `outer` and `inner`, which stays out of divisions where it can."""
        outer = self.outer if self.rows != 1 else 0
        inner = self.inner if self.width != 1 else 0
        index = index.xreplace({self.flat: sympy.sympify(outer * self.width + inner)})
        return index.replace(
            lambda term: isinstance(term, FloorDiv | ModularIndexing) and term.has(self.inner),
            self._without_inner,
        )

    def _without_inner(self, term: sympy.Expr) -> sympy.Expr:
        base, divisor, *modulus = term.args
        row = exact_quotient(sympy.expand(base - self.inner), self.width)
        if row is None or row.has(self.inner) or not row.is_nonnegative:
            return term
        if (rows := exact_quotient(divisor, self.width)) is not None:
            return term.func(row, rows, *modulus)
        if divisor == 1 and modulus and (rows := exact_quotient(modulus[0], self.width)):
            return self.inner + self.width * ModularIndexing(row, 1, rows)
        return term


class Space:
    def __init__(self, numel: sympy.Expr, rnumel: sympy.Expr) -> None:
        self.x, self.r = Axis("x", numel), Axis("r", rnumel)
        self.reduces = rnumel != 1
        self.along = self.x

    def simplified(self, index: sympy.Expr) -> sympy.Expr:
        sizes = V.graph.sizevars
        index = sizes.remove_precomputed_replacements(sympy.sympify(index))
        while index.has(Identity):  # which would hide the spacing, and may be nested
            index = index.xreplace({term: term.args[0] for term in index.atoms(Identity)})
        ranges = {axis.flat: axis.length for axis in (self.x, self.r)}
        return sizes.simplify(sizes.simplify_with_ranges(index, ranges))

    def resolved(self, index: sympy.Expr) -> sympy.Expr:
        return sympy.expand(self.r.in_rows(self.x.in_rows(self.simplified(index))))

    def choose_vectors(self, accesses: Iterable[sympy.Expr], on_cpu: bool, is_light: bool) -> None:
        """Picks the axis along which the fewest accesses are scattered.

        `is_light` says that local memory could hold a vector of each accumulator for each item.
        """
        indices = [self.simplified(index) for index in accesses]
        scattered = {}
        for axis in (self.r, self.x) if self.reduces else (self.x,):
            axis.cut_to_suit(indices)
            steps = [spacing(sympy.expand(axis.in_rows(i)), axis.inner) for i in indices]
            scattered[axis] = sum(step not in (0, 1) for step in steps)
        if self.reduces:
            is_narrow = hint(self.x.width) < _NARROWEST_ROW
            self.along = self.r if is_narrow or scattered[self.r] <= scattered[self.x] else self.x
        (self.x if self.along is self.r else self.r).leave_whole()
        width = hint(self.along.width)
        has_columns = hint(self.x.length) >= _COLUMNS_FOR_VECTORS and width % 4 == 0
        may_be_wide = self.along is self.r or not self.reduces or (is_light and has_columns)
        if on_cpu:
            self.along.lanes = 16 if width > 24 or width == 16 else 8 if width > 4 else 4
        elif not scattered[self.along] and may_be_wide:
            self.along.lanes = 4  # otherwise neighbouring work-items take neighbouring elements
        if self.along.width == 1:
            self.along.lanes = 1
