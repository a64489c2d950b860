"""Run info, check and a short benchmark, and write one file to attach to a bug report."""

import argparse
import contextlib
import getpass
import io
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from _torch_ocl_workloads.catalog import workloads
from _torch_ocl_workloads.measure import median_seconds, seconds
from _torch_ocl_workloads.workload import Use, title

from .. import _ocl
from . import _recipes, check, info
from ._worker import CallError, Worker

_LONGEST_DETAIL = 4000  # characters, of a driver's log
_TIMINGS = workloads(Use.SPEED)


def _anonymous(text: str) -> str:
    """With the home folder, the user's name and the machine's replaced."""
    home = os.path.expanduser("~").rstrip(os.sep)
    names = dict.fromkeys([platform.node(), platform.node().partition(".")[0]], "HOST")
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "USER"
    names |= {os.path.basename(home): "USER", home: "~"}
    known = "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True) if name)
    return re.sub(rf"(?<![^\W_])({known})(?![^\W_])", lambda match: names[match[0]], text)


def _quoted(text: str) -> str:
    return "\n".join(f"    {line}".rstrip() for line in text.strip().splitlines())


# What the child process runs.


def _describe_machine() -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        print(f"{platform.platform()}, {os.cpu_count()} processors")
        print(f"PyTorch's CPU backend: {torch.backends.cpu.get_cpu_capability()}, ", end="")
        print(f"{torch.get_num_threads()} threads")
        try:
            info.run(argparse.Namespace(retest=False))
        except SystemExit as stop:
            print(stop)
    return printed.getvalue()


def _on(device: str, function: Callable[..., Any], *arguments: Any) -> Any:
    _ocl.set_device(int(device) if device.isdigit() else device)
    check.refuse_fallbacks()
    return function(*arguments)


def _verify(name: str, dtype: torch.dtype) -> None:
    if fault := check.find_fault(check.CASES[name], dtype):
        raise AssertionError(fault)


def _verify_recipe(dtype: torch.dtype) -> None:
    if refusal := _recipes.refusal(_ocl.current_device(), dtype):
        raise AssertionError(refusal)


def _measure(name: str) -> list[float]:
    """The seconds for one call on the current device, and on the CPU."""
    times = []
    for device in ("ocl", "cpu"):
        call = _TIMINGS[name].on(device)
        seconds(call, 1)  # compiles the kernels
        times.append(median_seconds(call, turns=3, batch=0.2))
    return times


@dataclass
class _Findings:
    device: str
    machine: str = ""
    passed: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, list[float]] = field(default_factory=dict)
    unfinished: str = ""

    def _speeds(self) -> str:
        rows = ["| Workload | Device, ms | CPU, ms | Device over CPU | Device's rate |"]
        rows.append("|---|---:|---:|---:|---:|")
        for name, (ours, cpu) in self.seconds.items():
            timing = _TIMINGS[name]
            rate = f"{timing.amount / ours:,.1f} {timing.unit}/s"
            rows.append(
                f"| {name} | {ours * 1e3:.3f} | {cpu * 1e3:.3f} | {ours / cpu:.3g} | {rate} |"
            )
        return "\n".join(rows)

    def markdown(self) -> str:
        parts = ["# torch-ocl report"]
        parts.append(f"On {self.device}, {len(self.passed)} passed and {len(self.failed)} failed.")
        if self.unfinished:
            parts.append(f"**The run ended early, during this step: {self.unfinished}.**")
        parts += ["## Machine", _quoted(_anonymous(self.machine))]
        for name, detail in self.failed.items():
            parts += [f"## Failed: {name}", _quoted(_anonymous(detail)[:_LONGEST_DETAIL])]
        if self.seconds:
            method = "Medians of three. PyTorch's CPU backend computes every row in float32."
            parts += ["## Speed", method, self._speeds()]
        if self.passed:
            parts += ["## Passed", "; ".join(self.passed) + "."]
        return "\n\n".join(parts) + "\n"


def _steps(only: str) -> dict[str, tuple[Any, ...]]:
    """Each has a function and its arguments."""
    steps: dict[str, tuple[Any, ...]] = {}
    for name, dtype in check.trials(small=False):
        steps[title(name, dtype)] = (_verify, name, dtype)
    for dtype in _recipes.HALF_TYPES:
        steps[title("matrix recipe", dtype)] = (_verify_recipe, dtype)
    for name in _TIMINGS:
        steps[f"speed of {name}"] = (_measure, name)
    return {name: step for name, step in steps.items() if only.lower() in name.lower()}


def _investigate(
    worker: Worker, steps: dict[str, tuple[Any, ...]], found: _Findings, save: Callable[[], None]
) -> None:
    def attempt(name: str, counter: str, *call: Any) -> Any:
        # Saved first, in case the step takes the whole machine down.
        found.unfinished = name
        save()
        print(f"{counter}{name}: ", end="", flush=True)
        result = None
        try:
            result = worker.call(*call)
            found.passed.append(name)
            print("ok")
        except CallError as failure:
            found.failed[name] = str(failure).removeprefix("AssertionError: ")
            print(f"FAILED: {found.failed[name].splitlines()[0]}")
        found.unfinished = ""
        return result

    found.machine = attempt("listing the devices", "", _describe_machine) or "unknown"
    if not attempt("opening the device", "", _on, found.device, _ocl.get_device_name):
        return
    for number, (name, step) in enumerate(steps.items(), 1):
        if times := attempt(name, f"[{number}/{len(steps)}] ", _on, found.device, *step):
            found.seconds[step[1]] = times


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("only", nargs="?", default="", metavar="WORDS", help="only steps with this in the name")
    add("--device", default="ocl:0")
    add("--output", type=Path, default=Path("torch-ocl-report.md"), help="default: %(default)s")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for one step; default: 600")


def _save(found: _Findings, path: Path) -> None:
    try:
        with path.open("w", encoding="utf-8") as file:
            print(found.markdown(), end="", file=file, flush=True)
            os.fsync(file.fileno())
    except OSError as error:
        sys.exit(f"error: cannot write {path}: {error.strerror}. --output names another file.")


def run(args: argparse.Namespace) -> int:
    if not (steps := _steps(args.only)):
        args.parser.error(f"no step has '{args.only}' in its name; try attention or speed")
    if not 0 < args.timeout < 1e6:
        args.parser.error("--timeout takes a number of seconds above 0 and below a million")
    found = _Findings(args.device)
    save = partial(_save, found, args.output.expanduser())
    with tempfile.TemporaryDirectory() as folder:
        worker = Worker(Path(folder, "log"), args.timeout)
        try:
            _investigate(worker, steps, found, save)
        except KeyboardInterrupt:
            print("interrupted")
        finally:
            worker.stop()
    save()
    print(f"\n{len(found.passed)} passed and {len(found.failed)} failed.")
    print(f"The report is in {args.output}. It has not been sent anywhere.")
    return 130 if found.unfinished else int(bool(found.failed))
