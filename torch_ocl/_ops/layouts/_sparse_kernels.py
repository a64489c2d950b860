"""Plans and launches the kernels in kernels/sparse."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import _C
from .._arguments import constants
from .._engines import check, launcher, math_type

SUM, LARGEST, SMALLEST = constants.SPARSE_SUM, constants.SPARSE_LARGEST, constants.SPARSE_SMALLEST
_FIRST_EQUAL = constants.SPARSE_FIRST_EQUAL
_TEAM_BITS = 5  # up to 32 work-items take turns
_DISORDER = "A sparse matrix's row indices are out of range, or its compressed ones out of order"


class Rows(NamedTuple):
    """A CSR matrix whose rows may repeat a column. Without weights, each entry is 1."""

    starts: Tensor
    columns: Tensor
    weights: Tensor | None = None


def _plain(tensor: Tensor) -> Tensor:
    return tensor.resolve_conj().resolve_neg().contiguous()


def _bits(count: int) -> int:
    """The exponent of the least power of two from `count` on."""
    return max(count - 1, 0).bit_length()


def _lanes(*matrices: Tensor) -> int:
    """The width of the vectors along their rows. A GPU loads only aligned ones."""
    width, lanes = matrices[0].size(1), _C.lanes(matrices[0].dtype)
    if _C.on_cpu_schedule():
        return lanes if width >= lanes else 1
    aligned = not any(x.data_ptr() % (lanes * x.itemsize) for x in matrices)
    return lanes if aligned and width % lanes == 0 else 1


def _teams(
    file: str, name: str, dtype: torch.dtype, items: int, lanes: int, **options: Any
) -> Callable[..., None]:
    """The cpu schedule's work-groups have one work-item, with vectors or without."""
    group = int(_C.on_cpu_schedule())
    return launcher(file, name, dtype, items, group=group, vectors=lanes > 1, **options)


def flattened(indices: Tensor, sizes: Sequence[int]) -> Tensor:
    """Each entry's position in a contiguous tensor. An index out of range is reported."""
    count, keys = indices.size(1), None
    run = launcher("sparse/flatten.cl", "flatten", torch.long, count)
    for index, size in zip(indices, sizes, strict=False):
        before, keys = keys, indices.new_empty(count)
        run(out=keys, keys=before, indices=index, stride=index.stride(0), count=count, size=size)
    return indices.new_zeros(count) if keys is None else keys


def _combine(matrix: Rows, dense: Tensor, out: Tensor, mode: int, best: Tensor | None) -> Tensor:
    (rows, width), count, on_cpu = out.shape, len(matrix.columns), _C.on_cpu_schedule()
    if not out.numel():
        return out
    check(len(dense) or not count, "A sparse matrix with no columns has entries", IndexError)
    weights = None if matrix.weights is None else _plain(matrix.weights)
    check(weights is None or len(weights) == count, "A sparse matrix needs a value for each index")
    starts, columns = matrix.starts.contiguous(), matrix.columns.contiguous()
    if starts.dtype != columns.dtype:
        starts, columns = starts.long(), columns.long()
    dense = _plain(dense)
    lanes = 1 if mode == _FIRST_EQUAL else _lanes(dense)

    # On a GPU, a work-item takes four columns of a wide matrix: a vector, or else four far apart.
    each = 4 if (width >= 4 * lanes if on_cpu else width >= 64 and lanes == 1) else 1
    across = 0 if on_cpu else min(_bits(-(-width // (each * lanes))), 6)
    most_turns = 0 if on_cpu or each > 1 else max(_TEAM_BITS - across, 0)
    turns = min(most_turns, _bits(count // (4 * rows)))
    tiles = -(-width // (each * lanes << across))
    _C.to_int32(rows * tiles)
    # A row's team then takes a few times the square root of the count in steps, at the most.
    piece = max(_bits(math.isqrt(count << turns) // 4), 6)
    piece_dtype = torch.long if mode == _FIRST_EQUAL else math_type(dense.dtype)
    options = dict(
        loads=count * width, PIECE=piece_dtype, INDEX=starts.dtype, MODE=mode, COLUMNS=each
    )
    tensors = dict(starts=starts, columns=columns, weights=weights, dense=dense, best=best)
    sizes = dict(rows=rows, count=count, height=len(dense), width=width, tiles=tiles)
    common = dict(piece_bits=piece, across_bits=across, message=_C.fault_code(_DISORDER))

    def run(target: Tensor, pieces: Tensor | None, turns: int) -> None:
        items = len(target) * tiles << across + turns
        own = dict(RESULT=target.dtype, WEIGHTED=weights is not None, PIECES=target is not out)
        combine = _teams(
            "sparse/rows.cl", "combine_rows", dense.dtype, items, lanes, **options, **own
        )
        combine(out=target, pieces=pieces, turn_bits=turns, **tensors, **sizes, **common)

    pieces = None
    if count >> piece >= 4:
        pieces = out.new_empty((count >> piece, width), dtype=piece_dtype)
        run(pieces, None, most_turns)
    run(out, pieces, turns)
    return out


def multiply(
    matrix: Rows, dense: Tensor, mode: int = SUM, dtype: torch.dtype | None = None
) -> Tensor:
    """The product with a dense matrix, or each row's extreme term. An empty row gives zeros."""
    out = dense.new_empty((len(matrix.starts) - 1, dense.size(1)), dtype=dtype)
    return _combine(matrix, dense, out, mode, None)


def first_equal(matrix: Rows, dense: Tensor, best: Tensor) -> Tensor:
    """The entry that gave each of the extreme terms, or for an empty row the count of entries."""
    return _combine(matrix, dense, torch.empty_like(best, dtype=torch.long), _FIRST_EQUAL, best)


def sample(rows: Tensor, columns: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Some entries of `left @ right.T`, not yet rounded to half precision."""
    count, width, on_cpu = len(rows), left.size(1), _C.on_cpu_schedule()
    out = left.new_empty(count, dtype=math_type(left.dtype))
    left, right = _plain(left), _plain(right)
    lanes = _lanes(left, right)
    step = 1 if on_cpu else 2 if lanes > 1 else 4
    turns = 0 if on_cpu else min(_bits(-(-width // (step * lanes))), _TEAM_BITS)
    items, loads = count << turns, 2 * count * width
    run = _teams("sparse/sample.cl", "sample", left.dtype, items, lanes, loads=loads, STEP=step)
    rows, columns = rows.long().contiguous(), columns.long().contiguous()
    sizes = dict(count=count, left_height=len(left), right_height=len(right), width=width)
    run(out=out, rows=rows, columns=columns, left=left, right=right, **sizes, turn_bits=turns)
    return out
