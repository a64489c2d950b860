"""Timing within one process. The sides take turns, so that a machine's drift hits all alike."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch

Run = Callable[[], object]
ROUNDS = 15


def milliseconds(run: Run) -> float:
    start = time.perf_counter()
    run()
    torch.accelerator.synchronize()
    return (time.perf_counter() - start) * 1e3


def in_turns(
    sides: Sequence[Run], timer: Callable[[Run], float] = milliseconds
) -> list[list[float]]:
    """Each side's times, without its first."""
    turns = [[timer(side) for side in sides] for _ in range(1 + ROUNDS)][1:]
    return [list(times) for times in zip(*turns, strict=True)]


def median_gain(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return statistics.median(b / a for a, b in zip(ours, theirs, strict=True))
