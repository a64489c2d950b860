import pytest
import torch.nn.functional as F
from helpers import FLOATS, check, random


@pytest.mark.parametrize("shape, groups", [((3, 12, 40, 41), 4), ((70, 6), 1), ((2, 32, 5), 32)])
def test_shapes(shape, groups):
    x, weight, bias = random(*shape) + 2, random(shape[1]), random(shape[1])
    check(lambda x, w, b: F.group_norm(x, groups, w, b), x, weight, bias, grad=True)


@pytest.mark.parametrize("dtype", FLOATS[:3])
def test_channels_last_without_parameters(dtype):
    check(
        lambda x: F.group_norm(x, 2),
        random(2, 9, 10, 40, dtype=dtype).permute(0, 3, 1, 2),
        grad=True,
    )
