"""The one timer, and the one comparison with its tolerances."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from .workload import Workload

Run = Callable[[], object]

# The share of a result's size that its error may have.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def difference(workload: Workload, results: list[Tensor], wanted: list[Tensor]) -> str | None:
    """How a run differs from the CPU's by more than rounding, as a whole or in any one element."""
    limit = workload.tolerance.get(workload.dtype, TOLERANCES[workload.dtype])
    for place, (got, want) in enumerate(zip(results, wanted, strict=True)):
        what = f"gradient {place}" if place else "result"
        if got.shape != want.shape:
            return f"the {what} has the shape {list(got.shape)}, not {list(want.shape)}"
        want = want.double()
        error = got.cpu().double() - want
        if not limit and error.any():
            return (
                f"the {what} differs in {int(error.count_nonzero())} of {got.numel()} exact values"
            )
        gap = (error.norm() / want.norm()).maximum(error.abs().max() / want.abs().max()).item()
        if not gap <= limit:
            return f"the {what} is off by {gap:.2g} of its size"
    return None


def seconds(run: Run, calls: int, wait: Run = torch.accelerator.synchronize) -> float:
    """For one call, in a batch of so many."""
    begin = time.perf_counter()
    for _ in range(calls):
        run()
    wait()
    return (time.perf_counter() - begin) / calls


def in_turns(
    timers: Sequence[Callable[[int], float]], turns: int, batch: float = 0
) -> list[list[float]]:
    """Each timer's seconds. They take turns, so that a machine's drift hits all alike.

    A first call finds how many take `batch` seconds, which hides the cost of waiting for them.
    """
    calls = [max(1, round(batch / timer(1))) for timer in timers]
    times = [[timer(n) for timer, n in zip(timers, calls, strict=True)] for _ in range(turns)]
    return [list(own) for own in zip(*times, strict=True)]


def median_seconds(run: Run, turns: int, batch: float) -> float:
    return statistics.median(*in_turns([partial(seconds, run)], turns, batch))
