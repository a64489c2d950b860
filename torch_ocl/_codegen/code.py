"""A kernel's text as it is written: values, and the nested blocks that they are computed in."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch

FLOAT8S = (
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2fnuz,
    torch.float8_e8m0fnu,
)
# The names that kernels/common/types.cl and float8.cl have for dtypes.
SHORT_NAMES = {
    torch.bool: "b8",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    **{dtype: str(dtype).removeprefix("torch.float8_") for dtype in FLOAT8S},
}


class CannotGenerateError(NotImplementedError):
    """The graph then runs as eager operators."""


def vector_type(dtype: torch.dtype) -> str:
    if dtype not in SHORT_NAMES:
        raise CannotGenerateError(f"a value of {dtype}")
    return "vec" if dtype.is_floating_point else "longs" if dtype == torch.int64 else "ints"


def literal(number: float, dtype: torch.dtype, doubles: bool) -> str:
    if dtype == torch.bool:
        return str(int(bool(number)))
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        if not math.isfinite(number):
            number = limits.max if number > 0 else limits.min
        whole = (int(number) - limits.min) % 2**limits.bits + limits.min
        return {-(2**63): "LONG_MIN", -(2**31): "INT_MIN"}.get(whole, str(whole))
    number, is_double = float(number), doubles and dtype == torch.float64
    if math.isnan(number):
        return "NAN"
    if math.isinf(number) or (not is_double and abs(number) >= 2.0**128 - 2.0**103):
        return "INFINITY" if number > 0 else "-INFINITY"
    return repr(number) + ("" if is_double else "f")


@dataclass(frozen=True)
class Value:
    text: str
    dtype: torch.dtype
    depth: int = 0  # of the outermost block that can compute it
    is_uniform: bool = True  # the same in every lane

    def __str__(self) -> str:
        return self.text


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def braced(opening: str, lines: Iterable[str]) -> list[str]:
    return [f"{opening} {{".lstrip(), *indented(lines), "}"]


class Code:
    """Computes each value once, and outside every loop that it does not depend on."""

    def __init__(self, volatile_depth: int = -1) -> None:
        """Values are declared volatile in the blocks down to `volatile_depth`."""
        self._volatile_depth = volatile_depth
        self.blocks: list[list[str]] = []
        self._known: dict[str, Value] = {}
        self._numbers = itertools.count()
        self.operations = 0
        self.dtypes: set[torch.dtype] = set()  # of all the values

    @property
    def depth(self) -> int:
        return len(self.blocks) - 1

    def open(self, count: int = 1) -> None:
        self.blocks += [[] for _ in range(count)]

    def close(self) -> list[str]:
        self._known = {text: v for text, v in self._known.items() if v.depth < self.depth}
        return self.blocks.pop()

    @contextlib.contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.open()
        yield
        self.write(*braced(opening, self.close()))

    def write(self, *lines: str, depth: int = -1) -> None:
        self.blocks[depth].extend(lines)

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def value(self, text: str, dtype: torch.dtype, *operands: Value) -> Value:
        depth = max((operand.depth for operand in operands), default=0)
        self.dtypes |= {dtype, *(operand.dtype for operand in operands)}
        if text not in self._known:
            name = self.name("t")
            kind = "volatile " * (depth <= self._volatile_depth) + vector_type(dtype)
            self.write(f"{kind} {name} = {text};", depth=depth)
            self.operations += 1
            self._known[text] = Value(name, dtype, depth, all(o.is_uniform for o in operands))
        known = self._known[text]
        return Value(known.text, dtype, known.depth, known.is_uniform)
