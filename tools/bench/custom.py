"""Time the LLM operators and a prepared elementwise one beside what they replace, on one device."""

import statistics
from collections.abc import Iterator
from functools import partial
from itertools import chain

import torch
from torch.nn import functional as F

import torch_ocl
from _torch_ocl_workloads.measure import Run, median_ratio
from examples.generate import quantize

from . import packed
from .timing import milliseconds

random = partial(torch.randn, device="ocl")


def composed_rotary(positions: torch.Tensor, cache: torch.Tensor, *both: torch.Tensor) -> object:
    cosine, sine = cache[positions].unsqueeze(1).chunk(2, -1)
    halves = (x.chunk(2, -1) for x in both)
    return [torch.cat([a * cosine - b * sine, b * cosine + a * sine], -1) for a, b in halves]


def contests() -> Iterator[tuple[str, Run, Run]]:
    """Each has a name, our operator, and what it replaces."""
    x, weight = random(1, 4096), torch.randn(4096, 4096)
    *packed, groups = (part.to("ocl") for part in quantize(weight))
    dense = partial(F.linear, x, weight.to("ocl"))
    for name, order in (("in order", groups), ("shuffled", groups[torch.randperm(4096)])):
        yield (
            f"gptq_matmul, 1x4096x4096, groups {name}",
            partial(torch.ops.ocl.gptq_matmul, x, *packed, order),
            dense,
        )

    positions, cache = torch.arange(512, device="ocl"), random(512, 128)
    q, k = random(512, 32, 128), random(512, 8, 128)
    ours = partial(torch.ops.ocl.rotary_embedding, positions, q, k, 128, cache, True)
    yield (
        "rotary_embedding, 512 tokens, 32+8 heads",
        ours,
        partial(composed_rotary, positions, cache, q, k),
    )

    low, adapters, y = random(64, 16), random(8, 4096, 16), random(64, 4096)
    picks = torch.randint(8, (64,), device="ocl")
    ours = partial(torch.ops.ocl.bgmv_expand, low, adapters, picks, y, 0, 4096)
    yield (
        "bgmv_expand, 64 tokens, rank 16",
        ours,
        lambda: y + (adapters[picks] @ low[..., None])[..., 0],
    )

    op, a = torch_ocl.elementwise("a * a + shift", ["a"], ["shift"]), random(16)
    prepared = op.prepare(a, shift=1)
    yield (
        "1,000 tiny elementwise calls, prepared",
        lambda: [prepared() for _ in range(1000)],
        lambda: [op(a, shift=1) for _ in range(1000)],
    )


def main() -> None:
    print("\n| Operator | ms | What it replaces, ms | Times faster |\n|---|--:|--:|--:|")
    for name, *sides in chain(contests(), packed.contests()):
        times = milliseconds(sides)
        (ours, theirs), gain = map(statistics.median, times), median_ratio(times[1], times[0])
        print(f"| {name} | {ours:.2f} | {theirs:.2f} | {gain:.1f} |")


if __name__ == "__main__":
    main()
