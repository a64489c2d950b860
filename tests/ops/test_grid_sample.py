import pytest
import torch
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


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_a_bicubic_volume_is_as_on_the_cpu(padding):
    """Older releases refuse it."""

    def sample(x, grid):
        return torch.grid_sampler_3d(
            x, grid, 2, ["zeros", "border", "reflection"].index(padding), False
        )

    x, grid = random(2, 3, 5, 6, 7), random(2, 3, 4, 5, 3)
    if torch.__version__ >= "2.15":
        check(sample, x, grid, grad=True)
    else:
        with pytest.raises(RuntimeError, match="bicubic"):
            sample(x.to("ocl"), grid.to("ocl"))
