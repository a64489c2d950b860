"""Compare a device's results with the CPU's, in every kernel or in the calls of your own script."""

import argparse
import os
import platform
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path

import torch

from _torch_ocl_workloads.catalog import workloads
from _torch_ocl_workloads.measure import difference
from _torch_ocl_workloads.workload import FLOATS, Use, Workload, title

from .. import _C, _ocl
from .._compare.judge import describe_overrun, guard_bytes
from . import _recipes, info
from .run import names_script

SMALL, CASES = workloads(Use.SMALL), workloads(Use.CHECK)


def trials(small: bool) -> list[tuple[str, torch.dtype]]:
    """Each case's name, with each dtype that it runs in."""
    return [
        (name, dtype)
        for name, case in (SMALL if small else CASES).items()
        for dtype in (FLOATS if case.in_half_types and not small else [torch.float32])
    ]


def refuse_fallbacks() -> None:
    os.environ["TORCH_OCL_FALLBACK"] = "error"  # the CPU would agree with itself


def _weights(out: torch.Tensor) -> torch.Tensor:
    """Whole numbers, which every dtype holds."""
    return torch.arange(out.numel()).add(1).sin().mul(8).round().view(out.shape).to(out)


@guard_bytes()
def find_fault(case: Workload, dtype: torch.dtype) -> str | None:
    """What is wrong with the case on the current device."""
    case, tuning = replace(case, dtype=dtype), _C.tuning()
    wanted = case.on("cpu")(_weights)

    def attempt() -> str | None:
        results = [result.detach().cpu() for result in case.on("ocl")(_weights)]
        # The case's tensors have been freed.
        return describe_overrun([]) or difference(case, results, wanted)

    try:
        _C.set_tuning({**tuning, **case.choices})
        before = _C.shared_products()
        if (fault := attempt()) or _C.shared_products() == before:
            return fault
        _C.take_choices()  # after which each matmul takes its own program, as it would in time
        return attempt()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        _C.stop_taking_choices()
        _C.set_tuning(tuning)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "target",
        nargs="?",
        default="",
        metavar="WORDS | SCRIPT.py",
        help="only cases with these words in the name, or a script written for ocl or CUDA",
    )
    add("arguments", nargs=argparse.REMAINDER, metavar="ARGS", help="passed to the script")
    add("--device", default="ocl:0")
    add("--small", action="store_true", help="only small float32 cases, for a slow device")
    add(
        "--output",
        type=Path,
        default=Path("torch-ocl-reproduce.py"),
        help="for the program that reproduces a script's fault; default: %(default)s",
    )


def _introduce(device: str) -> int:
    """Describes the device and makes it current. One that is refused ends the command."""
    info.print_versions()
    try:
        _ocl.set_device(int(device) if device.isdigit() else device)
        print(f"{platform.platform()}\n")
        index = _ocl.current_device()
        info.print_device(index)
        _C.require_trust(index)
    except (RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")
    return index


def run(args: argparse.Namespace) -> int:
    words = args.target
    if names_script(words, args.parser):
        from ._check_script import check_script  # it loads Dynamo

        _introduce(args.device)
        print(flush=True)
        return check_script(words, args.arguments, args.output)
    # What follows words is ours, not a script's.
    if args.arguments and args.parser.parse_args(args.arguments, args).target:
        args.parser.error("give the words in quotation marks, or a script whose name ends in .py")
    chosen = [trial for trial in trials(args.small) if words.lower() in trial[0].lower()]
    if not chosen:
        known = ", ".join(SMALL if args.small else CASES)
        args.parser.error(f"no case has '{words}' in its name; there are: {known}")
    index = _introduce(args.device)
    has_halves = any(dtype in _recipes.HALF_TYPES for _, dtype in chosen)
    if has_halves:
        _recipes.print_rows(index)
    print()
    warnings.filterwarnings("ignore", ".* with the portable matrix recipe")  # the report says it
    refuse_fallbacks()
    start, count, faults = time.perf_counter(), len(chosen), 0
    for name, dtype in chosen:
        # Before the case runs, so that a driver's crash leaves its name behind.
        print(f"{title(name, dtype)}: ", end="", flush=True)
        fault = find_fault(CASES[name], dtype)
        print(f"FAILED: {fault}" if fault else "ok")
        faults += bool(fault)
    print(
        f"\n{count - faults} of {count} agree with the CPU, in {time.perf_counter() - start:.0f} s."
    )
    # Only now, since any case may have met a kernel that does not build.
    for dtype in _recipes.HALF_TYPES if has_halves else ():
        if refusal := _recipes.refusal(index, dtype):
            print(f"FAILED for {str(dtype).removeprefix('torch.')}: the matrix recipe {refusal}.")
            faults += 1
    for test, reason in _C.self_test_failures(index):
        if reason:
            print(f"FAILED for {test}, which is turned off: {reason}.")
            faults += 1
    if faults:
        print("Please report this, with all of the text above.")
    return int(faults > 0)
