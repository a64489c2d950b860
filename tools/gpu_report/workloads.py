"""The report's rows of the list of workloads, and the programs that each launches."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import torch

from _torch_ocl_workloads.catalog import workloads
from _torch_ocl_workloads.workload import FLOATS, Use, Workload, title
from tools.gpu_report.targets import Target
from tools.stand_ins import IdleDriver, Program
from torch_ocl import _C, _ocl


def operators(every_kernel: bool) -> dict[str, Workload]:
    hot = sorted(workloads(Use.HOT).items(), key=lambda named: FLOATS.index(named[1].dtype))
    checks = {
        title(f"check, {name}", dtype): replace(case, dtype=dtype)
        for name, case in workloads(Use.SMALL).items()
        for dtype in FLOATS[: 1 + case.in_half_types]
    }
    return dict(hot) | (checks | workloads(Use.COLD) if every_kernel else {})


def launch(workload: Workload) -> None:
    """On tensors that hold anything, whose size costs nothing where no kernel runs."""
    empty = partial(torch.empty, dtype=workload.dtype, device="ocl", memory_format=workload.layout)
    workload.bind([empty(shape) for shape in workload.shapes])(torch.empty_like)


@contextmanager
def presented_as(target: Target) -> Iterator[None]:
    _C.skip_matrix_self_test()  # it cannot pass where nothing runs
    names = [_C.properties(index)["name"] for index in range(_C.listed_device_count())]
    # Autograd's own threads may still hold Python's objects when it exits, which aborts.
    with (
        _ocl.device(names.index(target.device_name)),
        torch.autograd.set_multithreading_enabled(False),
    ):
        yield


def launched_by(
    workload: Workload, target: Target, driver: IdleDriver, every_option: bool
) -> dict[Program, bool]:
    """The programs of a workload, and whether the product takes each without being tuned."""
    with presented_as(target):
        _C.set_tuning({**workload.choices})
        _C.take_choices()
        launch(workload)
        programs = dict.fromkeys(driver.take_launches(), True)
        choices = _C.take_choices() if every_option else {}
        for turn in range(1, max(map(len, choices.values()), default=0)):
            _C.set_tuning({key: options[turn % len(options)] for key, options in choices.items()})
            launch(workload)
        for program in driver.take_launches():
            programs.setdefault(program, False)
    return programs
