"""The cases of the general eigenvalue problem."""

from functools import partial

import torch
from torch import Tensor, linalg

from .. import _C
from .case import forward


def _eig(method: str, a: Tensor) -> Tensor:
    """The matrix again, in whatever order the eigenvalues come."""
    _C.set_tuning({"eig": method})
    values, vectors = (part.cpu() for part in linalg.eig(a))
    return torch.view_as_real(vectors * values @ vectors.inverse())


SMALL = {
    "general eigenvectors": forward(partial(_eig, "whole"), (5, 5)),
    "general eigenvectors, by step": forward(partial(_eig, "by step"), (4, 4)),
}
