import pytest
import torch.nn.functional as F
from helpers import check, random


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample(mode, padding):
    x, grid = random(2, 5, 9, 12).transpose(1, 3), random(2, 30, 40, 2)
    check(lambda x, grid: F.grid_sample(x, grid, mode, padding, False), x, grid, grad=True)
    check(
        lambda grid: F.grid_sample(x.detach().to(grid), grid, mode, padding, False), grid, grad=True
    )
