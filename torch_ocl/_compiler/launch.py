"""What compiled graphs call as they run. Their code imports this module as `ocl`."""

import functools
from collections.abc import Sequence

import torch

from .. import _C, _ocl

FAULTS = _C.Faults()
DIVISION_BY_ZERO = _C.fault_code("ZeroDivisionError: integer division by zero")
empty_strided = _C.empty_strided

_SMALLEST_CPU_TASK = 1 << 17  # operations, below which another thread costs more than it saves
_TASKS_PER_CORE = 8
_GROUPS_PER_UNIT = 8
_ADJACENT_COLUMNS = 16  # a cache line of float32
_assert_size_stride = torch._C._dynamo.guards.assert_size_stride


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _power_of_two_from(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()


class Launcher:
    """One generated kernel. See loops.py for what its work-items do."""

    def __init__(
        self,
        name: str,
        source: str,
        device: int,
        doubles: bool,
        lanes: int,
        reduces: str | bool,
        aligned: Sequence[int],
        operations: int,
        float8s: Sequence[torch.dtype],
    ) -> None:
        """`aligned` lists the arguments whose vectors are aligned if their starts are."""

        @functools.cache
        def build(is_aligned: bool) -> _C.Fused:
            text = f"#define IS_ALIGNED {is_aligned:d}\n{source}"
            places = [1 + place for place in aligned if is_aligned]
            return _C.Fused(device, name, text, doubles, lanes, float8s, places)

        build(True)
        self._build = build
        self._device = _ocl.get_device_properties(device)
        self._reduces, self._operations = reduces, lanes * (operations + 4)
        self._plan = functools.lru_cache(64)(self._make_plan)

    def __call__(self, slots: int, reduced_slots: int, *arguments: object) -> None:
        for is_aligned in (True, False) if slots else ():
            kernel = self._build(is_aligned)
            share, groups, work = self._plan(kernel, slots, reduced_slots)
            if kernel.try_launch((share, *arguments), groups, work):
                return

    def _make_plan(
        self, kernel: _C.Fused, slots: int, reduced_slots: int
    ) -> tuple[int, int, float]:
        work, group = slots * reduced_slots * self._operations, kernel.group()
        units = self._device.multi_processor_count
        if self._device.schedule == "cpu":
            tasks = min(max(work // _SMALLEST_CPU_TASK, 1), _TASKS_PER_CORE * units)
            share = _ceil_div(slots, tasks)
            return share, _ceil_div(slots, share), work
        filling = _ceil_div(_GROUPS_PER_UNIT * units * group, slots)
        if self._reduces == "columns":
            columns = min(_ADJACENT_COLUMNS, _power_of_two_from(slots), group)
            members = min(group // columns, filling, _ceil_div(reduced_slots, 4))
        else:
            # Several vectors for each member, unless there are too few rows to fill the device.
            members = min(reduced_slots, max(_ceil_div(reduced_slots, 4), filling))
        members = min(group, _power_of_two_from(members))
        return members, _ceil_div(slots, group // members), work


def conform(
    tensor: torch.Tensor, sizes: tuple[int, ...], strides: tuple[int, ...], *op: str
) -> None:
    """Inductor's check of an operator's result. PyTorch only guesses a device's layouts."""
    try:
        _assert_size_stride(tensor, sizes, strides, *op)
    except AssertionError:
        if not op or op == ("input",) or tensor.shape != sizes:
            raise
        copy = tensor.new_empty_strided(sizes, strides).copy_(tensor)
        tensor.set_(copy.untyped_storage(), 0, sizes, strides)


def conform_with_dtype(
    tensor: torch.Tensor | None,
    sizes: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: torch.dtype,
    op: str,
) -> None:
    """The same check, where Inductor also gives the dtype."""
    if tensor is not None:
        if tensor.dtype != dtype:
            raise RuntimeError(f"{op} gave {tensor.dtype}, but its fake kernel says {dtype}")
        conform(tensor, sizes, strides, op)


def any_alignment(*_: object) -> None:
    """A launch looks at its own addresses."""
