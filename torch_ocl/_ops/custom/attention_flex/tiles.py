"""Cuts flex_attention's scores into tiles of queries, each with the keys that it may see."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .... import _ocl
from .mods import Positions

_HIDDEN, _PARTIAL, _FULL = range(3)
_MOST_HELD = 2**23  # of a tile's scores
# With fewer queries, a tile would be smaller than the keys that it reads.
_FEWEST_QUERIES = 64
# A tile's launches are taken to cost as much as this many scores.
_TILE_COST = {"gpu": 2**23, "cpu": 2**18}


class Tile(NamedTuple):
    queries: slice
    keys: slice


def _listed(counts: Tensor, indices: Tensor, columns: int) -> Tensor:
    """1 for each block that a row lists."""
    is_used = torch.arange(indices.size(-1), device=indices.device) < counts[..., None]
    places = torch.where(is_used & (indices < columns), indices, columns).long()
    marks = indices.new_zeros((*indices.shape[:-1], columns + 1), dtype=torch.int8)
    return marks.scatter_(-1, places, 1)[..., :columns]


class Blocks:
    """A BlockMask's lists: a partial block obeys `mask_mod`, a full one is all visible, and any
    other is hidden.
    """

    def __init__(self, lists: Sequence[Any], sizes: Sequence[int], shape: Sequence[int]) -> None:
        batches, heads, self.queries, self.keys = shape
        self.height, self.width = sizes
        rows, columns = -(-self.queries // self.height), -(-self.keys // self.width)
        states = _listed(lists[0], lists[1], columns)
        if lists[2] is not None:
            states = torch.maximum(states, _listed(lists[2], lists[3], columns) * _FULL)
        states = states[(None,) * (4 - states.dim())]
        states = F.pad(states, (0, 0, 0, rows - states.size(2))) if rows else states
        for dim, size in enumerate((batches, heads)):
            if states.size(dim) not in (1, size):
                repeated = torch.arange(size, device=states.device) % states.size(dim)
                states = states.index_select(dim, repeated)
        self.states = states
        # Reading them makes the host wait. A graph could not, and one row gains too little.
        may_read = rows > 1 and states.numel() and not _ocl.is_current_stream_capturing()
        self.on_host = states.cpu().flatten(0, 1) if may_read else None

    def visible(self, positions: Positions, allowed: Tensor) -> Tensor:
        states = self.states
        for dim, size in ((2, self.height), (3, self.width)):
            if states.size(dim) > 1:
                states = states.index_select(dim, positions[dim] // size)
        return states + allowed.bool() > _PARTIAL

    def rows(self) -> Iterator[Tile]:
        """Each row of blocks that shows anything, from its first such block to its last."""
        if self.on_host is None:
            yield Tile(slice(0, self.queries), slice(0, self.keys))
            return
        shown = self.on_host.amax(0).clamp(max=1)
        firsts, lasts = shown.argmax(1), shown.size(1) - shown.flip(1).argmax(1)
        for row, (is_shown, first, last) in enumerate(
            zip(shown.any(1).tolist(), firsts.tolist(), lasts.tolist(), strict=True)
        ):
            if is_shown:
                yield Tile(
                    slice(row * self.height, min((row + 1) * self.height, self.queries)),
                    slice(first * self.width, min(last * self.width, self.keys)),
                )


def _length(span: slice) -> int:
    return span.stop - span.start


def _area(tile: Tile) -> int:
    return _length(tile.queries) * _length(tile.keys)


def _joined(rows: Iterator[Tile], most_wasted: int) -> list[Tile]:
    tiles: list[Tile] = []
    needed = 0  # of the last tile's area
    for row in rows:
        last = tiles[-1] if tiles else row
        keys = slice(min(last.keys.start, row.keys.start), max(last.keys.stop, row.keys.stop))
        both = Tile(slice(last.queries.start, row.queries.stop), keys)
        needed += _area(row)
        if tiles and _area(both) - needed <= most_wasted:
            tiles[-1] = both
        else:
            tiles.append(row)
            needed = _area(row)
    return tiles


def cut(query: Tensor, keys: int, blocks: Blocks | None) -> Iterator[Tile]:
    """Leaves out queries that see no key."""
    batches, heads, queries, _ = query.shape
    if not batches * heads * queries * keys:
        return
    cost = _TILE_COST[_ocl.get_device_properties(query.device).schedule]
    whole = Tile(slice(0, queries), slice(0, keys))
    for tile in _joined(blocks.rows(), cost // (batches * heads)) if blocks else [whole]:
        step = max(1, _MOST_HELD // (batches * heads * _length(tile.keys) * _FEWEST_QUERIES))
        step *= _FEWEST_QUERIES
        for first in range(tile.queries.start, tile.queries.stop, step):
            yield Tile(slice(first, min(first + step, tile.queries.stop)), tile.keys)
