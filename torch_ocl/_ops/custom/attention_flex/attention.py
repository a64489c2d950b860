"""flex_attention and its gradients, a tile at a time, so that memory is linear in the tokens.

If `score_mod` only adds to the score, a tile is one call of the fused attention kernels, with the
mask and the added terms as its bias. Otherwise the tile's scores are computed in full.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

from . import tiles as tiling
from .mods import Mod, Positions
from .tiles import Blocks, Tile

aten = torch.ops.aten

_LN2 = math.log(2)  # the operator's logsumexp and largest scores are in base 2
_MANY_QUERIES = 64


def empty_like_heads(x: Tensor, width: int) -> Tensor:
    """Its tokens and heads lie in the same order as those of `x`."""
    order = [*sorted(range(3), key=x.stride, reverse=True), 3]
    return torch.empty_permuted((*x.shape[:3], width), order, dtype=x.dtype, device=x.device)


def precise_dtype(query: Tensor) -> torch.dtype:
    return torch.promote_types(query.dtype, torch.float32)


@dataclass
class Attention:
    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    score_mod: Mod
    mask_mod: Mod
    blocks: Blocks | None  # without them, the mask alone decides
    _last_bias: tuple[object, Tensor] | None = field(default=None, init=False)

    def forward(self, with_largest: bool) -> tuple[Tensor, Tensor, Tensor]:
        """The result, and each query's logsumexp and, if asked for, largest score."""
        out = empty_like_heads(self.query, self.value.size(3)).zero_()
        logsumexp = out.new_full(out.shape[:3], -math.inf, dtype=precise_dtype(out))
        largest = logsumexp.clone()
        fuses = not with_largest and self._can_fuse()
        for tile, is_causal in self._tiles(fuses):
            query, key, value = self._operands(tile)
            rows = (slice(None), slice(None), tile.queries)
            if fuses:
                bias = None if is_causal else self._bias(tile)
                out[rows], logsumexp[rows], *_ = (
                    aten._scaled_dot_product_fused_attention_overrideable(
                        query, key, value, bias, is_causal=is_causal, scale=self.scale
                    )
                )
            else:
                positions = self._positions(tile)
                scores = self._times(query, key.mT).mul_(self.scale)
                weights, total, top = self._weights(scores, positions, self._visible(positions))
                out[rows] = self._times(weights, value) / total
                logsumexp[rows], largest[rows] = (top + total.log())[..., 0], top[..., 0]
                del scores, weights
        return out, logsumexp.div_(_LN2), largest.div_(_LN2) if with_largest else largest

    def backward(
        self, joint: Mod, out: Tensor, logsumexp: Tensor, grad: Tensor | None, extra: Tensor | None
    ) -> list[Tensor]:
        """The gradients of the query, the key, the value and what `score_mod` has captured.

        `extra` is the gradient of the logsumexp.
        """
        precise = precise_dtype(out)
        grad = torch.zeros_like(out) if grad is None else grad
        captured = [joint.captured[place] for place in joint.gradient_places()]
        of_query = empty_like_heads(self.query, self.query.size(3)).zero_()
        totals = [
            x.new_zeros(x.shape, dtype=torch.promote_types(x.dtype, precise))
            for x in (self.key, self.value, *captured)
        ]
        fuses = extra is None and not captured and self._can_fuse()
        for tile, is_causal in self._tiles(fuses):
            rows = (slice(None), slice(None), tile.queries)
            if fuses:
                parts = self._fused_gradients(
                    tile, is_causal, out[rows], logsumexp[rows] * _LN2, grad[rows]
                )
            else:
                of_sums = None if extra is None else extra[rows][..., None] / _LN2
                parts = self._gradients(tile, joint, grad[rows], of_sums)
            of_query[rows] = parts[0]
            places = [total[:, :, tile.keys] for total in totals[:2]] + totals[2:]
            for place, part in zip(places, parts[1:], strict=True):
                place.add_(part.sum_to_size(place.shape))
        of_keys = [empty_like_heads(x, x.size(3)) for x in (self.key, self.value)]
        results = [*of_keys, *(x.new_empty(x.shape) for x in captured)]
        return [of_query, *(x.copy_(total) for x, total in zip(results, totals, strict=True))]

    def _can_fuse(self) -> bool:
        if not (self.score_mod.only_adds() and self.query.numel()):
            return False
        # Some heads are too wide for any but the kernels that decode.
        query, key, value = self._operands(Tile(slice(1), slice(None)))
        many = query.expand(-1, -1, _MANY_QUERIES, -1)
        choice = torch._fused_sdp_choice(many, key, value, enable_gqa=True)
        return choice == SDPBackend.OVERRIDEABLE.value

    def _tiles(self, fuses: bool) -> Iterator[tuple[Tile, bool]]:
        """Each with whether the fused kernels' own causal mask is all that it needs."""
        is_plain = fuses and self.score_mod.is_identity() and self.mask_mod.is_causal()
        if is_plain and (self.blocks is None or self.blocks.keep_causal()):
            yield Tile(slice(None), slice(None)), True
            return
        layers = 1
        for dim in (0, 1):
            by_blocks = self.blocks is not None and self.blocks.states.size(dim) > 1
            if not fuses or by_blocks or self.mask_mod.reads(dim) or self.score_mod.reads(dim + 1):
                layers *= self.query.size(dim)
        for tile in tiling.cut(self.query, self.key.size(2), self.blocks, layers):
            yield tile, False

    def _operands(self, tile: Tile) -> tuple[Tensor, Tensor, Tensor]:
        shape = (len(self.query), -1, -1, -1)
        key, value = (x[:, :, tile.keys].expand(shape) for x in (self.key, self.value))
        return self.query[:, :, tile.queries], key, value

    def _positions(self, tile: Tile) -> Positions:
        spans = (slice(0, len(self.query)), slice(0, self.query.size(1)), *tile)
        device = self.query.device
        return [torch.arange(s.start, s.stop, dtype=torch.int32, device=device) for s in spans]

    def _visible(self, positions: Positions) -> Tensor:
        allowed = self.mask_mod.mask(positions)
        return self.blocks.visible(positions, allowed) if self.blocks else allowed

    def _bias(self, tile: Tile) -> Tensor:
        """The tiles along a sliding window share one."""
        likeness: object = tile
        if self.blocks and self.mask_mod.goes_by_distance(2) and self.score_mod.goes_by_distance(3):
            likeness = tile.from_the_diagonal(), self.blocks.pattern(tile)
        if self._last_bias is None or self._last_bias[0] != likeness:
            self._last_bias = None  # frees it first
            self._last_bias = likeness, self._new_bias(tile)
        return self._last_bias[1]

    def _new_bias(self, tile: Tile) -> Tensor:
        positions = self._positions(tile)
        if self.score_mod.is_identity():
            added = self.query.new_zeros(())
        else:
            zero = self.query.new_zeros((), dtype=torch.float32)
            added = self.score_mod.scores(zero, positions).float()
        return torch.where(self._visible(positions), added, -math.inf)

    def _fused_gradients(
        self, tile: Tile, is_causal: bool, out: Tensor, logsumexp: Tensor, grad: Tensor
    ) -> Sequence[Tensor]:
        query, key, value = self._operands(tile)
        bias = None if is_causal else self._bias(tile)
        wanted, lengths = [True, True, True, False], (None, None, query.size(2), key.size(2))
        return aten._scaled_dot_product_fused_attention_overrideable_backward(
            *(grad, query, key, value, bias, wanted, out, logsumexp, *lengths),
            *(0.0, is_causal, None, None),
            scale=self.scale,
        )[:3]

    def _by_key_head(self, x: Tensor) -> Tensor:
        """The queries of all the heads that share a key's head become one matrix."""
        grouped = x.to(precise_dtype(self.query)).unflatten(1, (self.key.size(1), -1))
        return grouped.flatten(2, 3)

    def _times(self, by_query: Tensor, by_key: Tensor) -> Tensor:
        product = self._by_key_head(by_query) @ by_key.to(precise_dtype(self.query))
        return product.view(*by_query.shape[:3], by_key.size(3))

    def _weights(
        self, scores: Tensor, positions: Positions, visible: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Their total is yet to divide them. It follows, and then each query's largest score."""
        changed = self.score_mod.scores(scores, positions).to(scores.dtype).expand(scores.shape)
        changed = torch.where(visible, changed, -math.inf)
        top = changed.amax(-1, keepdim=True)
        weights = changed.sub_(top.masked_fill(top.isneginf(), 0)).exp_()
        # The largest score adds 1, so only a query that sees nothing is clamped.
        return weights, weights.sum(-1, keepdim=True).clamp_(min=1), top

    def _gradients(
        self, tile: Tile, joint: Mod, grad: Tensor, of_logsumexp: Tensor | None
    ) -> Sequence[Tensor]:
        query, key, value = self._operands(tile)
        positions = self._positions(tile)
        visible = self._visible(positions)
        scores = self._times(query, key.mT).mul_(self.scale)
        weights, total, _ = self._weights(scores, positions, visible)
        of_value = self._by_key_head(weights.div_(total)).mT @ self._by_key_head(grad)
        slopes = self._times(grad, value.mT)
        mean = torch.linalg.vecdot(weights, slopes)[..., None]
        weights.mul_(slopes.sub_(mean if of_logsumexp is None else mean - of_logsumexp))
        del slopes
        of_scores, *of_captured = joint.gradients(scores, positions, weights)
        of_scores = torch.where(visible, of_scores, 0).to(scores.dtype).mul_(self.scale)
        of_key = self._by_key_head(of_scores).mT @ self._by_key_head(query)
        return self._times(of_scores, key), of_key, of_value, *of_captured
