"""Timing several sides within one process."""

from collections.abc import Callable, Sequence
from functools import partial

from _torch_ocl_workloads.measure import Run, in_turns, seconds


def milliseconds(
    sides: Sequence[Run], timer: Callable[[Run, int], float] = seconds
) -> list[list[float]]:
    """Each side's, in 15 turns of one call."""
    times = in_turns([partial(timer, side) for side in sides], turns=15)
    return [[1e3 * time for time in own] for own in times]
