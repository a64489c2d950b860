"""Copies that rearrange a tensor."""

import torch
from torch import Tensor

from ._engines import check

narrow_copy = torch.narrow


def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    check(
        x.dim() > 2,
        f"channel_shuffle expects input with > 2 dims, but got input with sizes {list(x.shape)}",
    )
    check(
        groups > 0,
        f"Number of groups to divide channels in must be positive. Value of groups:{groups}",
    )
    channels = x.size(1)
    check(
        channels % groups == 0,
        f"Number of channels must be divisible by groups. Got {channels} channels and {groups} "
        "groups.",
    )
    out, rest = torch.empty_like(x), channels // groups
    out.unflatten(1, (rest, groups)).copy_(x.unflatten(1, (groups, rest)).transpose(1, 2))
    return out
