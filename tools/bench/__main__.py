"""Time operators and models beside PyTorch's own backend, and beside other OpenCL libraries."""

import argparse
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch

from _torch_ocl_workloads.measure import difference, in_turns

from . import report
from .sides import CLBlast, Side, Tinygrad, Torch, Unsuited
from .workloads import WORKLOADS

START_WORKLOAD = "MNIST step"
BATCH = 0.1  # seconds


def check(name: str, side: Side, want: list[torch.Tensor]) -> None:
    got = list(map(torch.as_tensor, side.ask("load", name)))
    if fault := difference(WORKLOADS[name], got, want):
        raise RuntimeError(f"wrong result: {fault}")


def rate(name: str, seconds: float, result: torch.Tensor) -> str:
    workload = WORKLOADS[name]
    if workload.amount:
        return f"{workload.amount / seconds:.0f} {workload.unit}/s"
    moved = (sum(map(math.prod, workload.shapes)) + result.numel()) * workload.dtype.itemsize
    return f"{moved / seconds / 1e9:.1f} GB/s"


def time_peer(name: str, peer: Side, want: list[torch.Tensor]) -> str:
    try:
        check(name, peer, want)
        return report.milliseconds(statistics.median(*in_turns([peer.seconds], 3, BATCH)))
    except Unsuited:
        return ""
    except (RuntimeError, EOFError, OSError):
        return "failed"


def measure(
    name: str, ours: Side, baseline: Side, peers: dict[str, Side], rounds: int
) -> report.Result:
    want = list(map(torch.as_tensor, baseline.ask("load", name)))
    check(name, ours, want)
    times = in_turns([ours.seconds, baseline.seconds], rounds, BATCH)
    mine, theirs = map(statistics.median, times)
    others = {label: time_peer(name, peer, want) for label, peer in peers.items()}
    speed = rate(name, mine, want[0])
    return report.Result(name, mine, speed, ours.ask("peak_memory"), theirs, others)


def start_times(device: str) -> list[float]:
    """Seconds to a first result in a new process: with empty caches, then with what that left."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("TORCH_OCL_CACHE_DIR", "POCL_CACHE_DIR", "XDG_CACHE_HOME"), folder)
        for _ in range(2):
            with mock.patch.dict(os.environ, caches):
                side = Side(Torch, device)
            begin = time.perf_counter()
            side.ask("load", START_WORKLOAD)
            times.append(time.perf_counter() - begin)
            side.close()
    return times


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.bench", description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of workloads' names; all by default")
    parser.add_argument("--device", default="ocl:0")
    parser.add_argument("--baseline", default="cpu", help="cpu for a CPU driver; else cuda or xpu")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--no-peers", action="store_true", help="leave out CLBlast and tinygrad")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this file")
    args = parser.parse_args()
    names = [n for n in WORKLOADS if any(part.lower() in n.lower() for part in args.only or [""])]
    if not names:
        parser.error(f"no such workload; there are: {'; '.join(WORKLOADS)}")

    ours, baseline, peers = Side(Torch, args.device), Side(Torch, args.baseline), {}
    for label, kind in {} if args.no_peers else {"CLBlast": CLBlast, "tinygrad": Tinygrad}.items():
        try:
            peers[label] = Side(kind, ours.name)
        except RuntimeError as error:
            print(f"Leaving out {label}: {error}", file=sys.stderr)
    title = f"{ours.name} through OpenCL, beside torch {torch.__version__} on {baseline.name}"
    print(f"{title}\n\n{report.header(args.baseline, list(peers))}", flush=True)
    results = []
    for name in names:
        try:
            results.append(measure(name, ours, baseline, peers, args.rounds))
            print(report.row(results[-1]), flush=True)
        except RuntimeError as error:
            print(f"| {name} | {error} |", flush=True)
    if START_WORKLOAD in names:
        cold, warm = start_times(args.device)
        print(f"\nFirst {START_WORKLOAD}: {cold:.1f} s with a cold cache, {warm:.1f} s warm")
    if args.chart:
        report.draw_chart(results, title, args.chart)
    return int(len(results) < len(names))


if __name__ == "__main__":
    sys.exit(main())
