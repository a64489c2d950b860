"""Inductor's operations on values, in the words of kernels/fused.cl."""

import functools
from collections.abc import Callable

import torch

from .code import FLOAT8S, SHORT_NAMES, CannotGenerateError, Code, Value, literal, vector_type

Operand = Value | bool | int | float

_SAME_NAME = """acos acosh asin asinh atan atanh cos cosh erf erfc exp exp2 expm1 lgamma log log10
    log1p log2 sigmoid sin sinh tan tanh"""
_ANY_NUMBERS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "neg": "-{0}",
    "square": "{0} * {0}",
    "relu": "{0} < 0 ? ({V})0 : {0}",
    "sign": "{0} > 0 ? ({V})1 : {0} < 0 ? ({V})-1 : ({V})0",
    "fma": "{0} * {1} + {2}",
    "mul_rn": "{0} * {1}",
}
_DIVISIONS = {
    "truncdiv": "divide_truncating",
    "floordiv": "divide_flooring",
    "mod": "modulo_truncating",
    "fmod": "modulo_truncating",
    "remainder": "modulo_flooring",
}
FLOATING = {
    **_ANY_NUMBERS,
    **{name: name + "({0})" for name in [*_SAME_NAME.split(), "ceil", "floor", "trunc"]},
    **{name: name + "({0}, {1})" for name in ("atan2", "copysign", "hypot", "pow")},
    **{name: function + "({0}, {1})" for name, function in _DIVISIONS.items()},
    **dict.fromkeys(("truediv", "int_truediv", "div_rn"), "divided({0}, {1})"),
    "abs": "fabs({0})",
    "round": "rint({0})",
    "rsqrt": "1 / sqrt({0})",
    "reciprocal": "divided(1, {0})",
    "sqrt": "square_root({0})",
    "maximum": "maximum({0}, {1})",
    "minimum": "minimum({0}, {1})",
}
_OUT_OF_WORD = "{1} < 0 || {1} >= {bits}"
INTEGRAL = {
    **_ANY_NUMBERS,
    **{name: function + "_{V}({0}, {1})" for name, function in _DIVISIONS.items()},
    **dict.fromkeys(("ceil", "floor", "trunc", "round"), "{0}"),
    **dict.fromkeys(("and_", "bitwise_and"), "{0} & {1}"),
    **dict.fromkeys(("or_", "bitwise_or"), "{0} | {1}"),
    **dict.fromkeys(("xor", "bitwise_xor"), "{0} ^ {1}"),
    **dict.fromkeys(("lshift", "bitwise_left_shift"), _OUT_OF_WORD + " ? ({V})0 : {0} << {1}"),
    **dict.fromkeys(
        ("rshift", "bitwise_right_shift"), "{0} >> (" + _OUT_OF_WORD + " ? ({V})({bits} - 1) : {1})"
    ),
    "bitwise_not": "~{0}",
    "abs": "{0} < 0 ? -{0} : {0}",
    "pow": "integer_power_{V}({0}, {1})",
    "maximum": "max({0}, {1})",
    "minimum": "min({0}, {1})",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LOGICAL = {
    "logical_and": "{0} & {1}",
    "logical_or": "{0} | {1}",
    "logical_xor": "{0} ^ {1}",
    "logical_not": "{0} ^ 1",
}
# The test of a floating value, and of an integer.
_TESTS = {
    "isnan": ("{0} != {0}", "{0} != {0}"),
    "isinf": ("fabs({0}) == HIGHEST", "{0} != {0}"),
    "signbit": ("AS_MASK({0}) < 0", "{0} < 0"),
}
_TO_INTEGER = {f"{name}_to_int": name for name in ("trunc", "ceil", "floor", "round")}
_NARROW_INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16)


class Arithmetic:
    """With `doubles`, a vec holds float64. Without, even float64 values are computed in float32."""

    def __init__(self, code: Code, doubles: bool) -> None:
        self.code, self.doubles = code, doubles

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _COMPARISONS:
            return functools.partial(self._compare, _COMPARISONS[name])
        if name in _LOGICAL:
            return functools.partial(self._logical, _LOGICAL[name])
        if name in _TESTS:
            return functools.partial(self._test, *_TESTS[name])
        if name in _TO_INTEGER:
            return lambda x, dtype: self.to_dtype(self._apply(_TO_INTEGER[name], x), dtype)
        if name in FLOATING or name in INTEGRAL:
            return functools.partial(self._apply, name)
        raise CannotGenerateError(f"the operation {name}")

    def constant(self, value: float, dtype: torch.dtype) -> Value:
        text = f"({vector_type(dtype)})({literal(value, dtype, self.doubles)})"
        return self._result(text, dtype) if dtype in FLOAT8S else Value(text, dtype)

    def identity(self, x: Value) -> Value:
        return x

    def to_dtype(
        self,
        x: Operand,
        dtype: torch.dtype,
        src_dtype: torch.dtype | None = None,
        use_compute_types: bool = True,
    ) -> Value:
        """Rounds as the eager cast would, though arithmetic on half types stays in float32."""
        if not isinstance(x, Value):
            return self.constant(x, dtype)
        if x.dtype == dtype and use_compute_types:
            return x
        if dtype == torch.bool:
            return self.code.value(f"to_bool({x} != 0)", dtype, x)
        kind = vector_type(dtype)
        text = x.text if vector_type(x.dtype) == kind else f"to_{kind}({x})"
        if dtype in (torch.float16, torch.bfloat16):
            return self.code.value(f"round_{SHORT_NAMES[dtype]}({text})", dtype, x)
        return self._result(text, dtype, x)

    def to_dtype_bitcast(self, x: Value, dtype: torch.dtype, src_dtype: torch.dtype) -> Value:
        source, target = SHORT_NAMES[src_dtype], SHORT_NAMES[dtype]
        bits = f"WIDE(JOIN(as_, BITS({target})))({source}_encode(WIDE, {x}))"
        return self.code.value(f"to_{vector_type(dtype)}({target}_decode(WIDE, {bits}))", dtype, x)

    def where(self, condition: Value, input: Operand, other: Operand) -> Value:
        flag = self.to_dtype(condition, torch.bool)
        dtype, (a, b) = self._promoted(input, other)
        return self.code.value(f"where_{vector_type(dtype)}({flag}, {a}, {b})", dtype, flag, a, b)

    def ldexp(self, x: Value, n: Value) -> Value:
        power = self.to_dtype(self.minimum(self.maximum(n, -9999), 9999), torch.int32)
        return self._result(f"ldexp({x}, {power})", x.dtype, x, power)

    def rand(self, seed: Value, offset: Value) -> Value:
        return self._draw("random_uniform", torch.float32, seed, offset)

    def randn(self, seed: Value, offset: Value) -> Value:
        return self._draw("random_normal", torch.float32, seed, offset)

    def randint64(self, seed: Value, offset: Value, low: Value, high: Value) -> Value:
        bounds = (self.to_dtype(bound, torch.int64) for bound in (low, high))
        return self._draw("random_integer", torch.int64, seed, offset, *bounds)

    def _draw(
        self, function: str, dtype: torch.dtype, seed: Value, offset: Value, *bounds: Value
    ) -> Value:
        given = (seed, self.to_dtype(offset, torch.int32), *bounds)
        return self.code.value(f"{function}({', '.join(map(str, given))})", dtype, *given)

    def _result(self, text: str, dtype: torch.dtype, *operands: Value) -> Value:
        """Brings the result into the dtype's range, where its vector type is wider."""
        if dtype in _NARROW_INTEGERS or dtype in FLOAT8S:
            text = f"round_{SHORT_NAMES[dtype]}({text})"
        elif self.doubles and dtype.is_floating_point and dtype != torch.float64:
            text = f"round_f32({text})"
        if len(operands) == 1 and text == operands[0].text:
            return Value(text, dtype, operands[0].depth, operands[0].is_uniform)
        return self.code.value(text, dtype, *operands)

    def _promoted(self, *operands: Operand) -> tuple[torch.dtype, list[Value]]:
        dtypes = [x.dtype for x in operands if isinstance(x, Value)] or [torch.int64]
        if any(isinstance(x, float) for x in operands):
            dtypes.append(torch.float32)
        if len(set(dtypes)) > 1:  # PyTorch promotes no float8
            dtypes = [torch.float32 if dtype in FLOAT8S else dtype for dtype in dtypes]
        dtype = functools.reduce(torch.promote_types, dtypes)
        return dtype, [
            x
            if isinstance(x, Value) and vector_type(x.dtype) == vector_type(dtype)
            else self.to_dtype(x, dtype)
            for x in operands
        ]

    def _apply(self, name: str, *given: Operand) -> Value:
        dtype, operands = self._promoted(*given)
        if not dtype.is_floating_point and name not in INTEGRAL:
            dtype = torch.float32
            operands = [self.to_dtype(x, dtype) for x in operands]
        if dtype == torch.bool and name == "bitwise_not":
            return self.logical_not(*operands)
        table = FLOATING if dtype.is_floating_point else INTEGRAL
        if name not in table:
            raise CannotGenerateError(f"the operation {name} on {dtype}")
        if name in _DIVISIONS and table is INTEGRAL:
            self._check_divisor(operands[1])
        bits = 64 if dtype == torch.int64 else 32
        text = table[name].format(*operands, V=vector_type(dtype), bits=bits)
        return self._result(text, dtype, *operands)

    def _check_divisor(self, divisor: Value) -> None:
        """Code that can report an error does so for an integer zero."""

    def _compare(self, relation: str, *given: Operand) -> Value:
        _, (a, b) = self._promoted(*given)
        return self.code.value(f"to_bool({a} {relation} {b})", torch.bool, a, b)

    def _logical(self, template: str, *given: Operand) -> Value:
        flags = [self.to_dtype(x, torch.bool) for x in given]
        return self.code.value(template.format(*flags), torch.bool, *flags)

    def _test(self, floating: str, integral: str, x: Value) -> Value:
        template = floating if x.dtype.is_floating_point else integral
        return self.code.value(f"to_bool({template.format(x)})", torch.bool, x)
