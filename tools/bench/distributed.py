"""Time all_reduce between two processes, and the collectives among one process's devices."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial

import torch
import torch.distributed as dist

from _torch_ocl_workloads.measure import Run, seconds
from torch_ocl import _ocl
from torch_ocl._ocl import comm

from .timing import Contest, table

FLOATS = 16 << 20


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
    timed = table("Two processes", [("all_reduce", ours, gloo)], after_barrier)
    if rank == 0:
        print(timed, flush=True)
    dist.destroy_process_group()


def in_process() -> Iterator[Contest]:
    """Each is beside a loop of copies through the host."""
    devices = ["ocl:0", "ocl:1"]
    x = torch.ones(FLOATS, device=devices[0])
    wholes, parts = comm.broadcast(x, devices), comm.scatter(x, devices)

    def moved(tensor: torch.Tensor, device: str) -> torch.Tensor:
        return tensor if str(tensor.device) == device else tensor.cpu().to(device)

    def gathered(device: str) -> torch.Tensor:
        return torch.cat([moved(part, device) for part in parts])

    def sent(tensors: Iterable[torch.Tensor]) -> Run:
        return lambda: list(map(moved, tensors, devices))

    yield "broadcast", partial(comm.broadcast, x, devices), sent([x, x])
    yield "scatter", partial(comm.scatter, x, devices), sent(x.chunk(2))
    yield "gather", partial(comm.gather, parts), partial(gathered, devices[0])
    yield "all_gather", partial(comm.all_gather, parts), lambda: list(map(gathered, devices))
    yield "reduce_add", partial(comm.reduce_add, wholes), lambda: x + moved(wholes[1], devices[0])


def main() -> None:
    os.environ.setdefault("POCL_DEVICES", "pthread pthread")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(all_reduce, (f"{folder}/rendezvous",), nprocs=2)
    if _ocl.device_count() > 1:
        print(table("Two devices", in_process(), on_all_devices))


if __name__ == "__main__":
    main()
