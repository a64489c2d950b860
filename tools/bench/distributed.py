"""Time all_reduce between two processes, and the collectives among one process's devices."""

import os
import statistics
import tempfile
from collections.abc import Iterator
from functools import partial

import torch
import torch.distributed as dist

from _torch_ocl_workloads.measure import Run, median_ratio, seconds
from torch_ocl import _ocl

from .timing import milliseconds

FLOATS = 16 << 20


def print_row(name: str, times: list[list[float]]) -> None:
    ours, theirs = map(statistics.median, times)
    print(f"| {name} | {ours:.1f} | {theirs:.1f} | {median_ratio(*times):.2f} |", flush=True)


def on_all_devices(run: Run, calls: int) -> float:
    return seconds(run, calls, lambda: list(map(_ocl.synchronize, range(_ocl.device_count()))))


def after_barrier(run: Run, calls: int) -> float:
    dist.barrier()
    return on_all_devices(run, calls)


def all_reduce(rank: int, rendezvous: str) -> None:
    torch.set_num_threads(1)
    _ocl.set_device(rank % _ocl.device_count())
    dist.init_process_group("ocl", f"file://{rendezvous}", rank=rank, world_size=2)
    ours = partial(dist.all_reduce, torch.zeros(FLOATS, device="ocl"))
    gloo = partial(dist.all_reduce, torch.zeros(FLOATS), group=dist.new_group(backend="gloo"))
    times = milliseconds([ours, gloo], after_barrier)
    if rank == 0:
        print_row("all_reduce, two processes; beside Gloo on CPU tensors", times)
    dist.destroy_process_group()


def in_process() -> Iterator[tuple[str, Run, Run]]:
    """Each has a name, the collective, and a loop of copies through the host."""
    devices = ["ocl:0", "ocl:1"]
    x = torch.ones(FLOATS, device=devices[0])
    wholes, parts = _ocl.comm.broadcast(x, devices), _ocl.comm.scatter(x, devices)

    def moved(tensor: torch.Tensor, device: str) -> torch.Tensor:
        return tensor if str(tensor.device) == device else tensor.cpu().to(device)

    def gathered(device: str) -> torch.Tensor:
        return torch.cat([moved(part, device) for part in parts])

    yield (
        "broadcast",
        partial(_ocl.comm.broadcast, x, devices),
        lambda: [moved(x, d) for d in devices],
    )
    yield (
        "scatter",
        partial(_ocl.comm.scatter, x, devices),
        lambda: list(map(moved, x.chunk(2), devices)),
    )
    yield "gather", partial(_ocl.comm.gather, parts), partial(gathered, devices[0])
    yield "all_gather", partial(_ocl.comm.all_gather, parts), lambda: list(map(gathered, devices))
    yield (
        "reduce_add",
        partial(_ocl.comm.reduce_add, wholes),
        lambda: x + moved(wholes[1], devices[0]),
    )


def main() -> None:
    os.environ.setdefault("POCL_DEVICES", "pthread pthread")
    print("\n| 64 MB | ms | Baseline, ms | Time over baseline |\n|---|--:|--:|--:|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(all_reduce, (f"{folder}/rendezvous",), nprocs=2)
    for name, *sides in in_process() if _ocl.device_count() > 1 else ():
        print_row(
            f"{name}, two devices; beside copies through the host",
            milliseconds(sides, on_all_devices),
        )


if __name__ == "__main__":
    main()
