"""Time torch.compile and graph replay beside eager, and beside PyTorch's compiled CPU code."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torch.nn import functional as F

import torch_ocl
from _torch_ocl_workloads.measure import Run

from . import models
from .timing import milliseconds

Compile = Callable[[Callable[..., torch.Tensor]], Callable[..., torch.Tensor]]


def eight_operators(x: torch.Tensor) -> torch.Tensor:
    return ((x * 2 + 1).relu().sigmoid() - 0.5).abs().sqrt() * x


def chain(device: str, compiler: Compile) -> Run:
    return partial(compiler(eight_operators), torch.randn(1 << 24, device=device))


def training(make: Callable[[], nn.Module], device: str, compiler: Compile) -> Run:
    model, tokens = make().to(device), torch.randint(65, (2, 256), device=device)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    loss = compiler(lambda tokens: F.cross_entropy(model(tokens), tokens.flatten()))

    def step() -> None:
        optimizer.zero_grad()
        loss(tokens).backward()
        optimizer.step()

    return step


def tiny_operators(x: torch.Tensor) -> torch.Tensor:
    for _ in range(100):
        x = x * 0.5 + 1
    return x


def launches(run: Run) -> int:
    before = torch_ocl._C.activity()["launches"]
    run()
    return torch_ocl._C.activity()["launches"] - before


def print_row(name: str, eager: Run, ours: Run, on_cpu: Run) -> None:
    for _ in range(8):  # a graph tries both of its methods first
        ours()
    before, after, theirs = milliseconds([eager, ours, on_cpu])
    print(
        f"| {name} | {after:.2f} | {before:.2f} | {after / before:.2f} "
        f"| {launches(eager)} | {launches(ours)} | {theirs:.2f} |",
        flush=True,
    )


def main() -> None:
    print("\n| Workload | ms | Eager, ms | Ratio | Eager launches | Launches | Compiled CPU, ms |")
    print("|---" + "|--:" * 6 + "|")
    workloads: dict[str, Callable[[str, Compile], Run]] = {
        "8 pointwise operators, 16M floats": chain,
        "GPT-2 step, characters, width 128": partial(training, partial(models.gpt2, 65, 128, 4)),
        "GPT-2 step, width 384": partial(training, models.gpt2),
        "GPT step, width 384": partial(training, models.gpt),
    }
    for name, build in workloads.items():
        torch.compiler.reset()
        compiled = (build(device, torch.compile) for device in ("ocl", "cpu"))
        print_row(name, build("ocl", lambda function: function), *compiled)

    x, graph = torch.randn(16, device="ocl"), torch_ocl._ocl.Graph()
    with torch_ocl._ocl.graph(graph):
        tiny_operators(x)
    on_cpu = partial(torch.compile(tiny_operators), x.cpu())
    print_row("200 tiny operators, replayed", partial(tiny_operators, x), graph.replay, on_cpu)
    build = workloads["GPT-2 step, characters, width 128"]
    replayed = build("ocl", torch.compile(mode="reduce-overhead"))
    name = "GPT-2 step, characters, reduce-overhead"
    print_row(name, build("ocl", lambda function: function), replayed, build("cpu", torch.compile))


if __name__ == "__main__":
    main()
