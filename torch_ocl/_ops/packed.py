"""Packing 4-bit weights."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ._engines import check


def _convert_weight_to_int4pack(pairs: Tensor, inner_tiles: int) -> Tensor:
    """Gives the same bits as an NVIDIA GPU, so that its checkpoints load; see packed/int4.cl."""
    op = "_convert_weight_to_int4pack"
    check(
        pairs.dtype == torch.uint8 and pairs.dim() == 2,
        f"{op}: expected a uint8 matrix with two levels in each byte, but got {pairs.dtype} of the "
        f"shape {list(pairs.shape)}",
    )
    check(inner_tiles in (2, 4, 8), f"{op}: innerKTiles must be 2, 4 or 8, but got {inner_tiles}")
    depth, words = 2 * pairs.size(1), inner_tiles // 2
    check(
        depth % (32 * words) == 0,
        f"{op}: with innerKTiles={inner_tiles}, a row's {depth} levels must be a multiple of "
        f"{32 * words}",
    )
    padded = F.pad(pairs, (0, 0, 0, -len(pairs) % 8))
    across, down = len(padded) // 8, depth // (32 * words)
    tiles = padded.reshape(across, 8, down, words, 4, 4).permute(0, 2, 1, 5, 3, 4)
    even, odd = tiles[..., 0::2], tiles[..., 1::2]
    packed = torch.cat([even >> 4 | odd & 0xF0, even & 0x0F | odd << 4], -1)
    return packed.reshape(-1).view(torch.int32).view(across, down, 32, words)
