"""Matmuls, also of few rows and of packed weights."""

import itertools
import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .workload import FLOATS, Row, Use, Workload, both_ways, forward, title

_WEIGHT = (4096, 4096)


def _matmul(m: int, n: int, k: int, dtype: torch.dtype = torch.float32) -> Workload:
    work = 2 * m * n * k / 1e9
    return forward(torch.mm, (m, k), (k, n), dtype=dtype, amount=work, peers=operator.matmul)


def _one_row(x: Tensor, weight: Tensor) -> Tensor:
    return x @ weight.T


def _gptq(x: Tensor, scales: Tensor) -> Tensor:
    words = partial(x.new_empty, dtype=torch.int32)
    return torch.ops.ocl.gptq_matmul(x, words(512, 4096), words(32, 512), scales, words(4096))


def _packed(bits: str, x: Tensor) -> Tensor:
    empty = partial(torch.empty, device=x.device)
    if bits == "int8":
        return torch._weight_int8pack_mm(x, empty(_WEIGHT, dtype=torch.int8), x[0])
    if bits == "int4":
        tiles = empty(512, 32, 32, 4, dtype=torch.int32)
        return torch._weight_int4pack_mm(x, tiles, 128, x.new_empty(32, 4096, 2))
    levels = empty(2**23, dtype=torch.uint8)
    nesting = empty(2**18, dtype=torch.uint8), empty(256), empty(())
    return torch.ops.ocl._linear_4bit(
        x, levels, _WEIGHT, empty(1024), empty(16), 64, None, *nesting
    )


def _decoding(dtype: torch.dtype) -> Iterator[tuple[str, Workload]]:
    yield "one row", forward(F.linear, (1, 4096), _WEIGHT)
    yield "odd depth", forward(F.linear, (4, 4095), (4096, 4095))
    for bits in ("int8", "int4", "NF4"):
        for count in (1, 4, 256) if dtype == torch.float16 else (1,):
            yield f"{count}x4096 by {bits}", forward(partial(_packed, bits), (count, 4096))
    if dtype == torch.float16:
        yield "four rows by matrix", forward(torch.mm, (4, 4096), _WEIGHT)
        yield "GPTQ, four rows", forward(_gptq, (4, 4096), (32, 4096))
        yield "four rows", forward(F.linear, (4, 4096), _WEIGHT)
        yield "row by matrix", forward(torch.mm, (1, 4096), _WEIGHT)
        yield "GPTQ", forward(_gptq, (1, 4096), (32, 4096))


def rows() -> Iterator[Row]:
    square = _matmul(1024, 1024, 1024)
    yield Use.BENCH, "matmul 1024", square
    yield Use.BENCH, "matmul 1001x773x1219", _matmul(1001, 773, 1219)
    transposed = replace(square, function=lambda a, b: a.t() @ b.t(), peers=None)
    yield Use.BENCH, "matmul 1024, both transposed", transposed
    for dtype in FLOATS[1:]:
        half = replace(square, dtype=dtype, tolerance={torch.bfloat16: 2e-2})
        yield Use.BENCH, title("matmul 1024", dtype), half
    yield Use.BENCH, "linear, one row", forward(_one_row, (1, 4096), _WEIGHT, peers=_one_row)
    for m, n in itertools.product((1024, 256, 48), (1024, 16384, 256, 48)):
        yield Use.TUNE, f"matmul {m}x{n}", forward(F.linear, (m, 768), (n, 768))
    for rows in (1024, 8192):  # whose gradients have the other layouts, and a long k
        trained = both_ways(F.linear, (rows, 768), (768, 768))
        yield Use.TUNE, f"matmul and gradients, {rows} rows", trained
    yield Use.TUNE, "matmul of one row", forward(F.linear, (1, 4096), _WEIGHT)
    for dtype in FLOATS[:2]:
        yield Use.SPEED, title("matrix product", dtype), _matmul(2048, 2048, 2048, dtype)
        # Smaller ones take other tiles.
        small = both_ways(F.linear, (256, 256), (256, 256), dtype=dtype)
        yield Use.HOT, title("small linear", dtype), small
    thin = forward(F.linear, (1, 4096), (16384, 4096), amount=2 * 16384 * 4096 / 1e9, unit="GB")
    yield Use.SPEED, "one-row product, float16", replace(thin, dtype=torch.float16)
    for dtype in FLOATS:
        large = both_ways(F.linear, _WEIGHT, _WEIGHT, dtype=dtype, floor=0.7)
        yield Use.HOT, title("linear", dtype), large
        for name, workload in _decoding(dtype):
            yield Use.HOT, title(f"decoding, {name}", dtype), replace(workload, dtype=dtype)
