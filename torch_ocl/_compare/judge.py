"""Decides whether the device's results of a call differ from the CPU's by more than rounding."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from _torch_ocl_workloads.measure import TOLERANCES

from .. import _C
from .call import Call, is_inexact
from .meaning import Results, promised_part

_DRAWS = 3  # of noise, to see how far rounding errors may grow


class NoReferenceError(Exception):
    """The CPU cannot run the call."""


def _at_least(dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    def widen(tensor: Tensor) -> Tensor:
        if tensor.dtype.itemsize == 1:  # PyTorch promotes no float8
            return tensor
        return tensor.to(torch.promote_types(tensor.dtype, dtype))

    return widen


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


class _References:
    """The CPU's results. Most calls agree with the first, so the others are computed on demand."""

    def __init__(self, call: Call) -> None:
        self._call, self._part = call, promised_part(call)
        self._dtypes = {o.memory.dtype for o in call.operands() if is_inexact(o.memory)}
        self.usual = self._try(_at_least(torch.float32)) or self.native
        if self.usual is None:
            raise NoReferenceError

    def _try(self, convert: Callable[[Tensor], Tensor]) -> Results | None:
        with contextlib.suppress(RuntimeError, IndexError, ValueError, TypeError):
            return self._part(self._call.on_cpu(convert))
        return None

    @functools.cached_property
    def native(self) -> Results | None:
        """In the operands' own dtypes, which is slow for half types."""
        return self._try(lambda tensor: tensor)

    @functools.cached_property
    def precise(self) -> Results | None:
        return self._try(_at_least(torch.float64))

    @functools.cached_property
    def disturbed(self) -> list[Results]:
        """Of operands that are off by a rounding error. Half types are summed in float32."""
        is_double = all(dtype.to_real() == torch.float64 for dtype in self._dtypes)
        size = torch.finfo(torch.float64 if is_double else torch.float32).eps
        generator = torch.Generator().manual_seed(0)

        def disturb(tensor: Tensor) -> Tensor:
            noise = torch.randn(tensor.shape, generator=generator, dtype=torch.float64)
            return _wide(tensor) * (1 + size * noise)

        return [found for _ in range(_DRAWS) if (found := self._try(disturb))]

    def tolerance(self, dtype: torch.dtype) -> float:
        """Of an element's size plus the typical size. Narrower dtypes take bfloat16's."""
        widest = TOLERANCES[torch.bfloat16]
        return max(TOLERANCES.get(d.to_real(), widest) for d in (dtype, *self._dtypes))

    def others(self, name: str, like: Tensor) -> Iterator[Tensor]:
        for results in (self.native, self.precise):
            if results and name in results and results[name].shape == like.shape:
                yield results[name]

    def rounding_error(self, name: str, like: Tensor) -> float:
        """How far a right answer may be from the precise one, as where terms cancel."""
        others = [_wide(other) for other in self.others(name, like)]
        if len(others) < 2:
            return 0.0
        native, precise = others
        parts = torch.view_as_real(precise.resolve_conj()) if precise.is_complex() else precise
        if native.equal(precise) and parts.equal(parts.round()) and parts.any():
            return 0.0  # as from floor(), which any disturbance moves by a whole step

        def gap(other: Tensor) -> float:
            return (other - precise).abs().nan_to_num(0, 0, 0).max().item()

        moved = (16 * gap(results[name]) for results in self.disturbed)
        return max([4 * gap(native), *moved])


def _typical(want: Tensor) -> float:
    """The root mean square, without the huge values of a mask."""
    sizes = want[want.isfinite() & (want != 0)].abs()
    return sizes[sizes <= 1000 * sizes.median()].square().mean().sqrt().item() if len(sizes) else 0


def _agrees(got: Tensor, want: Tensor, tolerance: float, slack: float = 0) -> Tensor:
    if not is_inexact(got):
        return got == want.to(got.dtype)
    limits = torch.finfo(got.dtype)
    # Drivers may flush float32's denormals.
    slack += max(limits.tiny * limits.eps, torch.finfo(torch.float32).tiny * (got.itemsize < 8))
    ours, rounded, exact = _wide(got), _wide(want.to(got.dtype)), _wide(want)
    close = (ours - exact).abs() <= tolerance * (exact.abs() + _typical(exact)) + slack
    return close & exact.isfinite() | (ours == rounded) | ours.isnan() & exact.isnan()


def _describe(name: str, got: Tensor, want: Tensor, wrong: Tensor) -> str:
    place = tuple(wrong.nonzero()[0].tolist())
    return (
        f"its {name} differs in {int(wrong.sum()):,} of {wrong.numel():,} elements. The first, at "
        f"{list(place)}, is {got[place].item():.7g}, and the CPU has {want[place].item():.7g}"
    )


def _difference(name: str, got: Tensor | None, want: Tensor, cpu: _References) -> str | None:
    if got is None:
        return None  # the CPU may give a gradient that nobody asked for
    if got.shape != want.shape:
        return f"its {name} has the shape {list(got.shape)}, and the CPU's {list(want.shape)}"
    tolerance = cpu.tolerance(got.dtype)
    right = _agrees(got, want, tolerance)
    if right.all():
        return None
    slack = cpu.rounding_error(name, want) if is_inexact(got) else 0
    for other in cpu.others(name, want):
        right |= _agrees(got, other, tolerance, slack)
    return None if right.all() else _describe(name, got, want, ~right)


@contextlib.contextmanager
def guard_bytes() -> Iterator[None]:
    """Tensors that are made meanwhile have them."""
    before = _C.use_guard_bytes(True)
    try:
        yield
    finally:
        _C.use_guard_bytes(before)


def describe_overrun(addresses: list[int] | None) -> str | None:
    """Of the memory that was freed, and of that at the addresses, or else of all."""
    size = _C.find_overrun(addresses)
    return None if size is None else f"a kernel wrote past the end of a tensor of {size:,} bytes"


def find_difference(call: Call) -> str | None:
    """A clause that says how the device differs from the CPU. It raises NoReferenceError."""
    cpu = _References(call)
    try:
        results = promised_part(call)(call.on_device())
    except (torch.OutOfMemoryError, NotImplementedError):
        raise
    except (RuntimeError, IndexError) as error:
        if cpu.native is None:
            raise NoReferenceError from error
        return f"it raises an error that the CPU does not: {error}"
    if overrun := describe_overrun([]):  # the copies have been freed
        return overrun
    for name, want in (cpu.usual or {}).items():
        if difference := _difference(name, results.get(name), want, cpu):
            return difference
    return None
