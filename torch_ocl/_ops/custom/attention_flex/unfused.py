"""flex_attention in ordinary operators, a tile of queries at a time, so that memory stays linear.

It gives the gradients of captured tensors, and serves what the kernels cannot, such as float64.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .mods import Mod, Positions
from .problem import Problem, empty_like_heads
from .tiles import Blocks, Tile, cut

_LN2 = math.log(2)  # the operator's logsumexp and largest scores are in base 2


def _precise(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


class _Scores:
    """One tile's. Keys that none of its queries sees count as zeros, whatever they hold."""

    def __init__(self, problem: Problem, blocks: Blocks | None, tile: Tile) -> None:
        self.tile, self.rows = tile, (slice(None), slice(None), tile.queries)
        self.query, self._key_heads = problem.query[self.rows], problem.key.size(1)
        spans = (*(slice(0, size) for size in self.query.shape[:2]), *tile)
        device, dtype = self.query.device, _precise(self.query)
        self.positions: Positions = [
            torch.arange(s.start, s.stop, dtype=torch.int32, device=device) for s in spans
        ]
        allowed = problem.mask_mod.mask(self.positions)
        self.visible = blocks.visible(self.positions, allowed) if blocks else allowed
        is_seen = self.visible.any(2).any(1)[:, None, :, None]
        self.key, self.value = (
            torch.where(is_seen, x[:, :, tile.keys].to(dtype), 0)
            for x in (problem.key, problem.value)
        )
        self.raw = self.times(self.query, self.key.mT).mul_(problem.scale)
        changed = (
            problem.score_mod.scores(self.raw, self.positions).to(dtype).expand(self.raw.shape)
        )
        changed = torch.where(self.visible, changed, -math.inf)
        self.top = changed.amax(-1, keepdim=True)
        weights = changed.sub_(self.top.masked_fill(self.top.isneginf(), 0)).exp_()
        # The largest score adds 1, so only a query that sees nothing is clamped.
        self.total = weights.sum(-1, keepdim=True).clamp_(min=1)
        self.weights = weights.div_(self.total)

    def by_key_head(self, x: Tensor) -> Tensor:
        """The queries of all the heads that share a key's head become one matrix."""
        return x.to(_precise(self.query)).unflatten(1, (self._key_heads, -1)).flatten(2, 3)

    def times(self, by_query: Tensor, by_key: Tensor) -> Tensor:
        return (self.by_key_head(by_query) @ by_key).view(*by_query.shape[:3], by_key.size(3))


def _tiles(problem: Problem) -> Iterator[_Scores]:
    shape = *problem.query.shape[:3], problem.key.size(2)
    blocks = Blocks(problem.lists, problem.block_size, shape) if problem.lists else None
    return (_Scores(problem, blocks, tile) for tile in cut(problem.query, shape[3], blocks))


def forward(problem: Problem) -> tuple[Tensor, Tensor, Tensor]:
    out = empty_like_heads(problem.query, problem.value.size(3)).zero_()
    logsumexp = out.new_full(out.shape[:3], -math.inf, dtype=_precise(out))
    largest = logsumexp.clone()
    for scores in _tiles(problem):
        out[scores.rows] = scores.times(scores.weights, scores.value)
        logsumexp[scores.rows] = (scores.top + scores.total.log())[..., 0]
        largest[scores.rows] = scores.top[..., 0]
        del scores
    return out, logsumexp.div_(_LN2), largest.div_(_LN2)


def backward(
    problem: Problem, joint: Mod, grad: Tensor, extra: Tensor | None, with_operands: bool
) -> list[Tensor]:
    """The gradients of the query, the key and the value, if wanted, and of captured tensors."""
    operands = [problem.query, problem.key, problem.value] * with_operands
    captured = [joint.captured[place] for place in joint.gradient_places()]
    totals = [
        x.new_zeros(x.shape, dtype=torch.promote_types(x.dtype, _precise(problem.query)))
        for x in (*operands, *captured)
    ]
    for scores in _tiles(problem):
        rows, spans = scores.rows, (scores.tile.queries, scores.tile.keys, scores.tile.keys)
        slopes = scores.times(grad[rows], scores.value.mT)
        mean = torch.linalg.vecdot(scores.weights, slopes)
        slopes.sub_((mean if extra is None else mean - extra[rows] / _LN2)[..., None])
        of_raw, *parts = joint.gradients(scores.raw, scores.positions, slopes.mul_(scores.weights))
        places: Sequence[Tensor] = totals
        if with_operands:
            of_raw = torch.where(scores.visible, of_raw, 0).to(slopes.dtype).mul_(problem.scale)
            parts[:0] = (
                scores.times(of_raw, scores.key),
                scores.by_key_head(of_raw).mT @ scores.by_key_head(scores.query),
                scores.by_key_head(scores.weights).mT @ scores.by_key_head(grad[rows]),
            )
            places = [x[:, :, span] for x, span in zip(totals, spans, strict=False)] + totals[3:]
        for place, part in zip(places, parts, strict=True):
            place.add_(part.sum_to_size(place.shape))
        del scores, slopes, of_raw, parts
    results = [empty_like_heads(x, x.size(3)) for x in operands]
    results += [x.new_empty(x.shape) for x in captured]
    return [x.copy_(total) for x, total in zip(results, totals, strict=True)]
