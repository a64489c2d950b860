"""The cases of nested tensors."""

import warnings

import torch
from torch import Tensor

from ..workload import both_ways, forward


def _strided(x: Tensor) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The PyTorch API of nested tensors")
        return torch.nested.as_nested_tensor([x[:2, :5], x[2:]]).to_padded_tensor(1.5)


def _jagged(x: Tensor) -> Tensor:
    offsets = torch.tensor([0, 2, 2, 5], device=x.device)
    padded = torch.ops.aten._jagged_to_padded_dense_forward(x, [offsets], [3], 1.5)
    return torch.ops.aten._padded_dense_to_jagged_forward(padded.flip(1), [offsets], 5)


SMALL = {
    "nested tensors": both_ways(_strided, (5, 7)),
    "jagged tensors": forward(_jagged, (5, 7)),
}
