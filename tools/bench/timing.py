"""Timing several sides within one process."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from _torch_ocl_workloads.measure import Run, in_turns, seconds

Timer = Callable[[Run, int], float]
Contest = tuple[str, Run, Run]  # a name, our side, and the baseline


def milliseconds(sides: Sequence[Run], timer: Timer = seconds) -> list[float]:
    """Each side's median, over 15 turns of one call."""
    times = in_turns([partial(timer, side) for side in sides], turns=15)
    return [1e3 * statistics.median(own) for own in times]


def table(title: str, contests: Iterable[Contest], timer: Timer = seconds) -> str:
    lines = ["", f"| {title} | ms | Baseline, ms | Ratio |", "|---|--:|--:|--:|"]
    for name, *sides in contests:
        ours, theirs = milliseconds(sides, timer)
        lines.append(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |")
    return "\n".join(lines)
