"""Plans and launches the kernels in kernels/sparse."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ... import _C
from .._engines import FAULTS, check, launch, math_type

SUM, LARGEST, SMALLEST, _FIRST_EQUAL = range(4)  # as in rows.cl
_TEAM_BITS = 5  # up to 32 work-items take turns
_CPU_LANES, _GPU_LANES = 8, 4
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
    width = matrices[0].size(1)
    if matrices[0].is_complex():
        return 1
    if _C.on_cpu_schedule():
        return _CPU_LANES if width >= _CPU_LANES else 1
    aligned = not any(x.data_ptr() % (_GPU_LANES * x.itemsize) for x in matrices)
    return _GPU_LANES if aligned and width % _GPU_LANES == 0 else 1


def _launch_teams(
    kernel: tuple[str, str],
    dtype: torch.dtype,
    items: int,
    *arguments: object,
    loads: int,
    lanes: int,
    **macros: int | torch.dtype,
) -> None:
    """With vectors under either schedule. The cpu schedule's work-groups have one work-item."""
    group = int(_C.on_cpu_schedule())
    _C.launch(*kernel, dtype, items, arguments, macros, group, float(loads), lanes > 1)


def flattened(indices: Tensor, sizes: Sequence[int]) -> Tensor:
    """Each entry's position in a contiguous tensor. An index out of range is reported."""
    count, keys = indices.size(1), None
    for index, size in zip(indices, sizes, strict=False):
        before, keys = keys, indices.new_empty(count)
        arguments = keys, before, index, index.stride(0), count, size, FAULTS
        launch("sparse/flatten.cl", "flatten", torch.long, count, *arguments)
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
    if rows * tiles >= 2**31 - 256:
        raise _C.UnsupportedError("has no OpenCL kernel for tensors this large")
    # A row's team then takes a few times the square root of the count in steps, at the most.
    piece = max(_bits(math.isqrt(count << turns) // 4), 6)
    piece_dtype = torch.long if mode == _FIRST_EQUAL else math_type(dense.dtype)

    def run(target: Tensor, pieces: Tensor | None, turns: int) -> None:
        _launch_teams(
            ("sparse/rows.cl", "combine_rows"), dense.dtype, len(target) * tiles << across + turns,
            target, pieces, starts, columns, weights, dense, best, rows, count, *dense.shape,
            piece, across, turns, _C.extent(tiles), _C.fault_code(_DISORDER), FAULTS,
            loads=count * width, lanes=lanes,
            RESULT=target.dtype, PIECE=piece_dtype, INDEX=starts.dtype, MODE=mode, COLUMNS=each,
            WEIGHTED=int(weights is not None), PIECES=int(target is not out),
        )  # fmt: skip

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
    _launch_teams(
        ("sparse/sample.cl", "sample"), left.dtype, count << turns,
        out, rows.long().contiguous(), columns.long().contiguous(), left, right,
        count, len(left), len(right), width, turns, FAULTS,
        loads=2 * count * width, lanes=lanes, STEP=step,
    )  # fmt: skip
    return out
