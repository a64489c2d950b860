"""Time packed weights and our own operators beside what they replace, on one device."""

from collections.abc import Iterator
from functools import partial

import torch
from torch.nn import functional as F

import torch_ocl
from _torch_ocl_workloads.measure import Run
from examples.generate import quantize

from .timing import Contest, table

SIDE = 4096
random = partial(torch.randn, device="ocl")
random_bytes = partial(torch.randint, 256, dtype=torch.uint8, device="ocl")


def composed_rotary(positions: torch.Tensor, cache: torch.Tensor, *both: torch.Tensor) -> object:
    cosine, sine = cache[positions].unsqueeze(1).chunk(2, -1)
    halves = (x.chunk(2, -1) for x in both)
    return [torch.cat([a * cosine - b * sine, b * cosine + a * sine], -1) for a, b in halves]


def packed_weights() -> Iterator[Contest]:
    """Each is beside the same matmul in float32."""
    plain, pairs = random(SIDE, SIDE), random_bytes((SIDE, SIDE // 2))
    bytes_ = random_bytes((SIDE, SIDE)).view(torch.int8)
    tiles, blocks = torch._convert_weight_to_int4pack(pairs, 8), SIDE * SIDE // 64
    nested = (
        *(pairs, [SIDE, SIDE], random(blocks // 256), random(16), 64, None),
        *(random_bytes((blocks,)), random(256), random(())),
    )
    *gptq, groups = (part.to("ocl") for part in quantize(plain.cpu()))
    for rows in (1, 4, 256):
        x, shape = random(rows, SIDE), f"{rows} row{'s' * (rows > 1)}"
        dense = partial(F.linear, x, plain)
        ours: Run = partial(torch._weight_int8pack_mm, x, bytes_, random(SIDE))
        yield f"8 bits, {shape}", ours, dense
        for group in (128, 32) if rows == 1 else (128,):
            scales = random(SIDE // group, SIDE, 2)
            ours = partial(torch._weight_int4pack_mm, x, tiles, group, scales)
            yield f"4 bits, groups of {group}, {shape}", ours, dense
        ours = partial(torch.ops.ocl._linear_4bit, x, *nested)
        yield f"bitsandbytes' 4 bits, double quantisation, {shape}", ours, dense
        orders = {"in order": groups, "shuffled": groups[torch.randperm(SIDE)]}
        for name, order in orders.items() if rows == 1 else ():
            ours = partial(torch.ops.ocl.gptq_matmul, x, *gptq, order)
            yield f"GPTQ, groups of 32 {name}, {shape}", ours, dense


def operators() -> Iterator[Contest]:
    positions, cache = torch.arange(512, device="ocl"), random(512, 128)
    q, k = random(512, 32, 128), random(512, 8, 128)
    ours = partial(torch.ops.ocl.rotary_embedding, positions, q, k, 128, cache, True)
    composed = partial(composed_rotary, positions, cache, q, k)
    yield "`rotary_embedding`, 512 tokens, 32 + 8 heads", ours, composed

    low, adapters, y = random(64, 16), random(8, 4096, 16), random(64, 4096)
    picks = torch.randint(8, (64,), device="ocl")
    ours = partial(torch.ops.ocl.bgmv_expand, low, adapters, picks, y, 0, 4096)
    name = "`bgmv_expand`, 64 tokens, rank 16"
    yield name, ours, lambda: y + (adapters[picks] @ low[..., None])[..., 0]

    op, a = torch_ocl.elementwise("a * a + shift", ["a"], ["shift"]), random(16)
    prepared = op.prepare(a, shift=1)
    yield (
        "1,000 tiny `elementwise` calls, prepared",
        lambda: [prepared() for _ in range(1000)],
        lambda: [op(a, shift=1) for _ in range(1000)],
    )


if __name__ == "__main__":
    print(table("Operator", operators()), table("Weight", packed_weights()), sep="\n")
