"""The cases of sparse tensors."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from ..workload import both_ways, forward


def _uneven(rows: int, columns: int) -> Tensor:
    """The first row is full, the second empty, and the others have a few entries."""
    numbers = torch.arange(rows * columns, device="cpu").view(rows, columns)
    kept = numbers % 37 == 0
    kept[0], kept[1] = True, False
    return numbers.cos() * kept


def _quiet(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Without PyTorch's notices that sparse tensors are new and unchecked."""

    def run(*tensors: Tensor) -> Tensor:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse")
            return function(*tensors)

    return run


@_quiet
def _product(b: Tensor) -> Tensor:
    return _uneven(3, len(b)).to_sparse_csr().to(b) @ b


@_quiet
def _largest(b: Tensor) -> Tensor:
    return torch.sparse.mm(_uneven(3, len(b)).to_sparse_csr().to(b), b, "amax")


@_quiet
def _batched(b: Tensor) -> Tensor:
    return torch.bmm(_uneven(3 * len(b), b.size(1)).view(len(b), 3, -1).to_sparse().to(b), b)


@_quiet
def _sampled(a: Tensor, b: Tensor) -> Tensor:
    x = _uneven(len(a), b.size(1)).to_sparse_csr().to(a)
    return torch.sparse.sampled_addmm(x, a, b).values()


SMALL = {
    "sparse product": forward(_product, (270, 8)),
    "sparse product, odd width": forward(_product, (20, 67)),
    "sparse product, largest term": both_ways(_largest, (270, 3)),
    "sparse product, batched": forward(_batched, (2, 9, 3)),
    "sampled product": forward(_sampled, (3, 20), (20, 7)),
    "sampled product, odd depth": forward(_sampled, (3, 19), (19, 7)),
}
