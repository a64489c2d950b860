"""Prints index expressions as OpenCL, for one lane or for all."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import sympy
from torch.utils._sympy import functions

from .._codegen.code import CannotGenerateError
from . import versions

_INT_MAX = 2**31 - 1
_FLOORING = (functions.FloorDiv, functions.PythonMod, functions.Mod, sympy.Mod)
_EXTREMES = {functions.Min: "min", sympy.Min: "min", functions.Max: "max", sympy.Max: "max"}


@dataclass(frozen=True)
class Variable:
    """A loop's index, or one that was loaded."""

    first: str  # its first lane
    lanes: str | None  # all of them, if they differ
    is_long: bool
    depth: int


def _is_unsigned(term: sympy.Expr) -> bool:
    return all(part.is_nonnegative for part in term.args)


def _magnitude(term: sympy.Basic, limits: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """A bound on its absolute value, in terms of sizes. Each variable is below its limit."""
    if term in limits:
        return sympy.sympify(limits[term])
    if term.is_number or (term.is_Symbol and term.is_nonnegative):
        return abs(term)
    if not isinstance(term, sympy.Expr):  # a condition
        return sympy.S.One
    if term.is_Symbol:
        return sympy.oo
    parts = [_magnitude(part, limits) for part in term.args]
    if isinstance(term, functions.FloorDiv):
        divisor = term.args[1]
        is_fixed = divisor.is_positive and not divisor.free_symbols & limits.keys()
        return functions.FloorDiv(parts[0], divisor) + 1 if is_fixed else parts[0]
    if isinstance(term, (functions.ModularIndexing, *_FLOORING)):
        return parts[-1]
    if term.is_Add or term.func in (*_EXTREMES, sympy.Abs, functions.Where):
        return sympy.Add(*parts)
    if term.is_Mul or term.is_Pow:
        return term.func(*parts)
    return sympy.oo if term.free_symbols & limits.keys() else abs(term)


def fits_int(term: sympy.Expr, limits: Mapping[sympy.Symbol, sympy.Expr]) -> bool:
    bound = _magnitude(term, limits)
    return not bound.has(sympy.oo, sympy.nan) and versions.stays_within(bound, _INT_MAX)


def needs_long(index: sympy.Expr, limits: Mapping[sympy.Symbol, sympy.Expr]) -> bool:
    """Whether a step on the way may overflow, though the result does not.

    Sums and products come out right even then. What is divided or compared does not.
    """
    if any(abs(number) > _INT_MAX for number in index.atoms(sympy.Integer)) or any(
        not _is_unsigned(term) for term in index.atoms(*_FLOORING)
    ):
        return True
    return not all(
        fits_int(operand, limits)
        for step in sympy.preorder_traversal(index)
        if step.free_symbols & limits.keys() and not (step.is_Add or step.is_Mul or step.is_Pow)
        for operand in step.args
    )


class IndexPrinter:
    """What depends only on sizes is left to the host, and comes in through `argument`."""

    def __init__(
        self,
        variables: dict[sympy.Symbol, Variable],
        argument: Callable[[sympy.Expr], str],
        is_long: bool,
        all_lanes: bool,
    ) -> None:
        self._variables, self._argument = variables, argument
        self._is_long, self._all_lanes = is_long, all_lanes
        self._scalar = "long" if is_long else "int"
        self._type = self._scalar + "s" * all_lanes

    def __call__(self, index: sympy.Expr) -> str:
        index = sympy.sympify(index)
        if index.is_Integer:
            return "LONG_MIN" if index == -(2**63) else str(index)
        if index in self._variables:
            return self._variable(self._variables[index])
        if not index.free_symbols & self._variables.keys():
            return ("" if self._is_long else "(int)") + self._argument(index)
        if index.is_Add:
            return " + ".join(map(self, index.as_ordered_terms()))
        if index.is_Mul and index.as_numer_denom()[1] == 1:
            return " * ".join(map(self._factor, index.as_ordered_factors()))
        if index.is_Pow and index.exp.is_Integer and index.exp > 0:
            return " * ".join([self._factor(index.base)] * int(index.exp))
        return self._function(index)

    def _variable(self, variable: Variable) -> str:
        is_same = variable.is_long == self._is_long
        if self._all_lanes and variable.lanes:
            return variable.lanes if is_same else f"to_{self._type}({variable.lanes})"
        return variable.first if is_same else f"({self._scalar}){variable.first}"

    def _factor(self, index: sympy.Expr) -> str:
        return self(index) if index.is_Atom else f"({self(index)})"

    def _typed(self, index: sympy.Expr) -> str:
        return f"({self._type})({self(index)})"

    def _function(self, term: sympy.Expr) -> str:
        if isinstance(term, functions.ModularIndexing):
            base, divisor, modulus = map(self._factor, term.args)
            return f"{base} % {modulus}" if divisor == "1" else f"{base} / {divisor} % {modulus}"
        if isinstance(term, _FLOORING):
            a, b = map(self._factor, term.args)
            divides = isinstance(term, functions.FloorDiv)
            if _is_unsigned(term):
                return f"{a} {'/' if divides else '%'} {b}"
            return f"{'FLOOR_DIV' if divides else 'FLOOR_MOD'}({a}, {b})"
        if name := _EXTREMES.get(term.func):
            return functools.reduce(lambda a, b: f"{name}({a}, {b})", map(self._typed, term.args))
        if isinstance(term, sympy.Abs):
            return f"max({self._typed(term.args[0])}, {self._typed(-term.args[0])})"
        if isinstance(term, functions.Where):
            condition, a, b = term.args
            return f"({self._condition(condition)} ? {self._typed(a)} : {self._typed(b)})"
        raise CannotGenerateError(f"the index {term}")

    def _condition(self, test: sympy.Basic) -> str:
        if test.is_Relational:
            return f"{self._typed(test.lhs)} {test.rel_op} {self._typed(test.rhs)}"
        if isinstance(test, sympy.And | sympy.Or):
            joint = " && " if isinstance(test, sympy.And) else " || "
            return "(" + joint.join(map(self._condition, test.args)) + ")"
        raise CannotGenerateError(f"the condition {test}")
