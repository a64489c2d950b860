from functools import partial

import pytest
import torch.nn.functional as F
from helpers import FLOATS, check, in_both_formats, random


def in_its_layout(x, weight, bias, groups):
    """The result's gradient then lies as x does, which a GPU's own kernel needs."""
    out = F.group_norm(x, groups, weight, bias)
    out.register_hook(lambda grad: x.detach().clone().copy_(grad))
    return out


@pytest.mark.parametrize("shape, groups", [((3, 12, 40, 41), 4), ((70, 6), 1), ((2, 32, 5), 32)])
def test_shapes(shape, groups):
    x, weight, bias = random(*shape) + 2, random(shape[1]), random(shape[1])
    for each in in_both_formats(x):
        check(partial(in_its_layout, groups=groups), each, weight, bias, grad=True)


@pytest.mark.parametrize("dtype", FLOATS[:3])
def test_channels_last_without_parameters(dtype):
    check(
        lambda x: F.group_norm(x, 2),
        random(2, 9, 10, 40, dtype=dtype).permute(0, 3, 1, 2),
        grad=True,
    )
