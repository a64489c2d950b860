"""Searches the engines' choices of tile size and algorithm on the current device."""

from dataclasses import dataclass, field

from _torch_ocl_workloads.measure import difference, median_seconds
from _torch_ocl_workloads.workload import Workload

from . import _C

# An option replaces the usual one only if it wins by more than timings vary.
_MARGIN = 0.95


@dataclass
class Outcome:
    key: str
    usual: str
    seconds: dict[str, float] = field(default_factory=dict)
    rejected: dict[str, str] = field(default_factory=dict)  # with the reason

    @property
    def winner(self) -> str | None:
        """None if no option works."""
        return min(
            self.seconds,
            key=lambda option: self.seconds[option] * (_MARGIN if option == self.usual else 1),
            default=None,
        )


def search(workload: Workload, tuning: dict[str, str], done: set[str]) -> Outcome | None:
    """Tries each option of the first choice of the workload that is not yet `done`."""
    run = workload.on("ocl")
    _C.set_tuning(tuning)
    _C.take_choices()
    run()
    choices = _C.take_choices()
    # The products that an algorithm makes are tuned by workloads of their own.
    own = [key for key in choices if key.startswith(("conv3x3", "attention"))] or choices
    key = next((key for key in own if key not in done), None)
    if key is None:
        return None
    expected = workload.on("cpu")()
    outcome = Outcome(key, usual=choices[key][0])
    for option in choices[key]:
        _C.set_tuning({**tuning, key: option})
        _C.set_matrix_refusal(False)  # or the portable recipe would be timed in the option's name
        try:
            if fault := difference(workload, run(), expected):
                outcome.rejected[option] = f"wrong result: {fault}"
            else:
                outcome.seconds[option] = median_seconds(run, turns=5, batch=0.02)
        except RuntimeError as failure:
            outcome.rejected[option] = str(failure).partition("\n")[0]
        finally:
            _C.set_matrix_refusal(True)
    return outcome
