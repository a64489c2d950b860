"""Find the fastest tile sizes and algorithms for a device, and keep them for later runs."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import torch

from _torch_ocl_workloads.catalog import workloads
from _torch_ocl_workloads.workload import Use, Workload

from .. import _C, _ocl
from .._tuning import Outcome, search
from . import _recipes


def describe(outcome: Outcome) -> str:
    winner, usual = outcome.winner, outcome.seconds.get(outcome.usual)
    verdict = f"{winner}, as by default" if winner == outcome.usual else winner or "nothing works"
    if winner and usual and winner != outcome.usual:
        verdict += f", {usual / outcome.seconds[winner]:.2f} times as fast as {outcome.usual}"
    rejections = (f"\n    rejected {option}: {why}" for option, why in outcome.rejected.items())
    return verdict + "".join(rejections)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("only", nargs="?", default="", metavar="WORDS", help="only workloads with this in the name")
    add("--device", default="ocl:0")
    add("--dtype", choices=("float32", "float16", "bfloat16"), default="float32")
    add("--reset", action="store_true", help="forget the device's tuning, and search nothing")


def _tune(workload: Workload, tuning: dict[str, str], done: set[str]) -> bool:
    """Settles and stores each choice that is not yet `done`. False if one has no working option."""
    outcomes: list[Outcome] = []
    while outcome := search(workload, tuning, done):
        print(f"    then {outcome.key}: " * bool(outcomes) + describe(outcome))
        outcomes.append(outcome)
        done.add(outcome.key)
        # Where the default wins, it stays free to follow the exact sizes.
        tuning.pop(outcome.key, None)
        if outcome.winner and outcome.winner != outcome.usual:
            tuning[outcome.key] = outcome.winner
        _C.set_tuning(tuning)
        _C.save_tuning()
    if not outcomes:
        print("nothing new to choose")
    return all(outcome.winner for outcome in outcomes)


def run(args: argparse.Namespace) -> int:
    dtype = getattr(torch, args.dtype)
    chosen = {name: w for name, w in workloads(Use.TUNE).items() if args.only.lower() in name}
    if not chosen:
        args.parser.error(
            f"no workload has '{args.only}' in its name; try matmul, attention or convolution"
        )
    try:
        _ocl.set_device(int(args.device) if args.device.isdigit() else args.device)
        if args.reset:
            Path(_C.tuning_path()).unlink(missing_ok=True)
            _C.forget_winners()
            print(f"{_ocl.get_device_name()} uses its defaults again.")
            return 0
        print(
            f"Tuning {_ocl.get_device_name()}. Keep it otherwise idle; Ctrl-C keeps what is done."
        )
        if dtype in _recipes.HALF_TYPES:
            print(f"{args.dtype}: {_recipes.describe(_ocl.current_device(), dtype)}")
        tuning, done, failed = _C.tuning(), set[str](), False
        for number, (name, workload) in enumerate(chosen.items(), 1):
            print(f"[{number}/{len(chosen)}] {name}: ", end="", flush=True)
            failed |= not _tune(replace(workload, dtype=dtype), tuning, done)
    except KeyboardInterrupt:
        return 130
    except (RuntimeError, ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"{len(tuning)} choice(s) differ from the defaults; they are in {_C.tuning_path()}")
    return int(failed)
