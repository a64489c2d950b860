"""The cases of the general eigenvalue problem."""

import torch
from torch import Tensor, linalg

from ..workload import forward


def _eig(a: Tensor) -> Tensor:
    """The matrix again, in whatever order the eigenvalues come."""
    values, vectors = (part.cpu() for part in linalg.eig(a))
    return torch.view_as_real(vectors * values @ linalg.inv_ex(vectors).inverse)


SMALL = {
    "general eigenvectors": forward(_eig, (5, 5), choices={"eig": "whole"}),
    "general eigenvectors, by step": forward(_eig, (4, 4), choices={"eig": "by step"}),
}
