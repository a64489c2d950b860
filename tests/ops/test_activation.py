import pytest
import torch
import torch.nn.functional as F
from helpers import check, random


def test_forward_mode_through_glu():
    check(lambda x, dx: torch.func.jvp(F.glu, (x,), (dx,)), random(3, 8), random(3, 8))


@pytest.mark.parametrize("function", [F.silu, F.gelu, lambda x: F.gelu(x, approximate="tanh")])
def test_activations_and_gradients_stay_finite(function):
    check(function, torch.tensor([0.3, -0.3, 11, -11, 91, -91, 30_000, -30_000]), grad=True)
