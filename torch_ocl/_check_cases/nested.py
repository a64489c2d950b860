"""The cases of nested tensors."""

import torch
from torch import Tensor

from .case import both_ways


def _strided(x: Tensor) -> Tensor:
    return torch.nested.as_nested_tensor([x[:2, :5], x[2:]]).to_padded_tensor(1.5)


def _jagged(x: Tensor) -> Tensor:
    offsets = torch.tensor([0, 2, 2, 5], device=x.device)
    return torch.nested.nested_tensor_from_jagged(x, offsets, max_seqlen=3).to_padded_tensor(1.5)


SMALL = {
    "nested tensors": both_ways(_strided, (5, 7)),
    "jagged tensors": both_ways(_jagged, (5, 7)),
}
