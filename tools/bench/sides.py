"""The contestants. Each lives in a process of its own, so that only ours loads this backend."""

import ctypes
import ctypes.util
import importlib
import multiprocessing
import os
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch

from _torch_ocl_workloads.measure import seconds
from _torch_ocl_workloads.workload import Workload

from .workloads import WORKLOADS


class Unsuited(Exception):  # noqa: N818
    """A peer has no way to run this workload."""


class Torch:
    def __init__(self, device: str) -> None:
        if device.startswith("ocl"):
            os.environ["TORCH_OCL_FALLBACK"] = "error"
            importlib.import_module("torch_ocl")
        torch.backends.cudnn.allow_tf32 = False
        self.device = torch.device(device)
        self.module = torch.get_device_module(self.device)
        self.name = self.module.get_device_name(self.device) if device != "cpu" else "CPU"

    def prepare(self, name: str) -> Callable[[], Any]:
        return WORKLOADS[name].on(self.device)

    def fetch(self, results: list[torch.Tensor]) -> list[np.ndarray]:
        return [result.cpu().float().numpy() for result in results]

    def wait(self) -> None:
        self.module.synchronize(self.device)

    def peak_memory(self, run: Callable[[], Any]) -> int:
        self.module.reset_peak_memory_stats(self.device)
        run()
        return self.module.max_memory_allocated(self.device)


def _plain_operator(name: str) -> Workload:
    workload = WORKLOADS[name]
    if not workload.peers or workload.dtype != torch.float32:
        raise Unsuited
    return workload


class Tinygrad:
    """Its default kernels, replayed by its JIT, without its search."""

    def __init__(self, wanted: str) -> None:
        os.environ["DEV"] = "CL"
        self.tinygrad = importlib.import_module("tinygrad")
        self.device = self.tinygrad.Device["CL"]
        self.name = self.device.device_name.strip()
        if self.name != wanted:
            raise RuntimeError(f"it chose another device, {self.name}")

    def prepare(self, name: str) -> Callable[[], Any]:
        workload = _plain_operator(name)
        inputs = [self.tinygrad.Tensor(t.numpy(), device="CL").realize() for t in workload.inputs()]
        replay = self.tinygrad.TinyJit(workload.peers)
        for _ in range(2):  # it records on the second call
            replay(*inputs)
        return lambda: replay(*inputs)

    def fetch(self, result: Any) -> list[np.ndarray]:
        return [result.numpy()]

    def wait(self) -> None:
        self.device.synchronize()


class CLBlast:
    """Its SGEMM, with the tuning that it ships. pyopencl holds the buffers."""

    def __init__(self, wanted: str) -> None:
        path = ctypes.util.find_library("clblast")
        if path is None:
            raise ImportError("libclblast is not installed")
        self.library, self.cl = ctypes.CDLL(path), importlib.import_module("pyopencl")
        self.arrays = importlib.import_module("pyopencl.array")
        devices = [d for platform in self.cl.get_platforms() for d in platform.get_devices()]
        device = next(d for d in devices if d.name.strip() == wanted)
        self.name, self.queue = wanted, self.cl.CommandQueue(self.cl.Context([device]))

    def prepare(self, name: str) -> Callable[[], Any]:
        workload = _plain_operator(name)
        if workload.function is not torch.mm:
            raise Unsuited
        a, b = (self.arrays.to_device(self.queue, t.numpy()) for t in workload.inputs())
        c = self.arrays.zeros(self.queue, (a.shape[0], b.shape[1]), np.float32)
        size, row_major, as_is = ctypes.c_size_t, 101, 111

        def matrix(array: Any) -> tuple[Any, ...]:
            return ctypes.c_void_p(array.data.int_ptr), size(0), size(array.shape[1])

        def run() -> Any:
            sizes = map(size, (*c.shape, a.shape[1]))
            operands = ctypes.c_float(1), *matrix(a), *matrix(b), ctypes.c_float(0), *matrix(c)
            queue = ctypes.byref(ctypes.c_void_p(self.queue.int_ptr))
            if status := self.library.CLBlastSgemm(
                row_major, as_is, as_is, *sizes, *operands, queue, None
            ):
                raise RuntimeError(f"CLBlastSgemm returned {status}")
            return c

        return run

    def fetch(self, result: Any) -> list[np.ndarray]:
        return [result.get()]

    def wait(self) -> None:
        self.queue.finish()


class _Server:
    def __init__(self, side: Any) -> None:
        self.side = side

    def name(self) -> str:
        return self.side.name

    def load(self, name: str) -> list[np.ndarray]:
        """Sets a workload up, and returns its first results."""
        vars(self).pop("run", None)
        self.run: Callable[[], Any] = self.side.prepare(name)
        return self.side.fetch(self.run())

    def seconds(self, repeats: int) -> float:
        time.sleep(0.1)  # the other sides' threads spin for a while after their work
        return seconds(self.run, repeats, self.side.wait)

    def peak_memory(self) -> int:
        return self.side.peak_memory(self.run)


def _serve(kind: type, argument: str, pipe: Connection) -> None:
    # Left to itself, glibc unmaps each large block, and the CPU baseline pays for new pages.
    no_mmap, never_trim = (-4, 0), (-1, 2**31 - 1)
    for option in (no_mmap, never_trim):
        ctypes.CDLL(None).mallopt(*option)
    server = None
    while True:
        try:
            method, *arguments = pipe.recv()
        except EOFError:
            return
        try:
            server = server or _Server(kind(argument))
            pipe.send(getattr(server, method)(*arguments))
        except Exception as error:
            pipe.send(error if isinstance(error, Unsuited) else RuntimeError(f"{error}"))


class Side:
    """Calls a contestant's `_Server` in its process."""

    def __init__(self, kind: type, argument: str) -> None:
        os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        context.Process(target=_serve, args=(kind, argument, theirs), daemon=True).start()
        theirs.close()
        self.name: str = self.ask("name")

    def ask(self, *request: Any) -> Any:
        self._pipe.send(request)
        answer = self._pipe.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def seconds(self, repeats: int) -> float:
        return self.ask("seconds", repeats)

    def close(self) -> None:
        self._pipe.close()
