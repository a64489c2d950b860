"""Products with packed weights, beside the same product in float32."""

from collections.abc import Iterator
from functools import partial

import torch
from torch.nn import functional as F

from _torch_ocl_workloads.measure import Run

SIDE = 4096
random = partial(torch.randn, device="ocl")
random_bytes = partial(torch.randint, 256, dtype=torch.uint8, device="ocl")


def contests() -> Iterator[tuple[str, Run, Run]]:
    """Each has a name, the packed product, and the plain one."""
    plain, bytes_, pairs = (
        random(SIDE, SIDE),
        random_bytes((SIDE, SIDE)).view(torch.int8),
        random_bytes((SIDE, SIDE // 2)),
    )
    tiles, blocks = torch._convert_weight_to_int4pack(pairs, 8), SIDE * SIDE // 64
    nested = (
        *(pairs, [SIDE, SIDE], random(blocks // 256), random(16), 64, None),
        *(random_bytes((blocks,)), random(256), random(())),
    )
    for rows in (1, 4, 256):
        x, shape = random(rows, SIDE), f"{rows}x{SIDE}x{SIDE}"
        dense = partial(F.linear, x, plain)
        ours: Run = partial(torch._weight_int8pack_mm, x, bytes_, random(SIDE))
        yield f"_weight_int8pack_mm, {shape}", ours, dense
        for group in (128, 32) if rows == 1 else (128,):
            scales = random(SIDE // group, SIDE, 2)
            ours = partial(torch._weight_int4pack_mm, x, tiles, group, scales)
            yield f"_weight_int4pack_mm, {shape}, groups of {group}", ours, dense
        ours = partial(torch.ops.ocl._linear_4bit, x, *nested)
        yield f"bitsandbytes' 4 bits, {shape}, nested scales", ours, dense
