"""A workload, and what it is for."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

Shape = tuple[int, ...]
FLOATS = (torch.float32, torch.float16, torch.bfloat16)


class Use(enum.Flag):
    SMALL = enum.auto()  # checks. Together they reach every kernel, in sizes for a simulator
    LARGE = enum.auto()  # checks that fill a GPU, where races show, and reach the larger tiles
    CHECK = SMALL | LARGE
    TUNE = enum.auto()  # one for each class of sizes that the engines tell apart
    SPEED = enum.auto()  # the short benchmark of `python -m torch_ocl report`
    BENCH = enum.auto()  # `make bench`
    HOT = enum.auto()  # `make gpu-report`, at the sizes of real models
    COLD = enum.auto()  # what its `--every-kernel` adds to the small checks


@dataclass(frozen=True)
class Workload:
    """`function` takes random tensors of the shapes, and gives one result on any device."""

    function: Callable[..., Any]
    shapes: Sequence[Shape]
    dtype: torch.dtype = torch.float32
    has_gradient: bool = False  # a run also gives the gradient of each input
    indices: int = 0  # if given, the last input is random indices below it
    layout: torch.memory_format = torch.contiguous_format
    has_state: bool = False  # `function` only sets up a step, and returns it
    choices: Mapping[str, str] = field(default_factory=dict)  # the tuning that it needs

    in_half_types: bool = False  # it is checked in those too
    tolerance: Mapping[torch.dtype, float] = field(default_factory=dict)  # in place of the usual

    amount: float = 0  # of `unit` in one run. Zero stands for the bytes read and written
    unit: str = "GFLOP"
    peers: Callable[..., Any] | None = None  # the same, in the methods that tinygrad shares
    floor: float | None = None  # the least share of the matrix units' peak, for its tiled kernels

    def inputs(self) -> list[Tensor]:
        """On the CPU, and the same in every process."""
        seed = torch.Generator().manual_seed(0)
        tensors = [torch.randn(shape, generator=seed).to(self.dtype) for shape in self.shapes]
        if self.indices:
            tensors[-1] = torch.randint(self.indices, self.shapes[-1], generator=seed)
        return [tensor.contiguous(memory_format=self.layout) for tensor in tensors]

    def on(self, device: torch.device | str) -> Callable[..., list[Tensor]]:
        """A run on that device. The CPU computes in float32, as most have no half arithmetic."""
        dtype = torch.float32 if torch.device(device).type == "cpu" else self.dtype
        inputs = [x.to(device, dtype if x.is_floating_point() else x.dtype) for x in self.inputs()]
        return self.bind(inputs)

    def bind(self, inputs: list[Tensor]) -> Callable[..., list[Tensor]]:
        """A run returns the result and any gradients. `weigh` makes the result's own gradient."""
        step = self.function(*inputs) if self.has_state else partial(self.function, *inputs)
        for tensor in inputs if self.has_gradient else ():
            tensor.requires_grad_()

        def run(weigh: Callable[[Tensor], Tensor] = Tensor.detach) -> list[Tensor]:
            out = step()
            if not self.has_gradient:
                return [out]
            return [out.detach(), *torch.autograd.grad(out, inputs, weigh(out))]

        return run


Row = tuple[Use, str, Workload]


def forward(function: Callable[..., Any], *shapes: Shape, **more: Any) -> Workload:
    return Workload(function, shapes, **more)


both_ways = partial(forward, has_gradient=True)
hot = partial(both_ways, in_half_types=True)


def title(name: str, dtype: torch.dtype) -> str:
    return f"{name}, {str(dtype).removeprefix('torch.')}"
