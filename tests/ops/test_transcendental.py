import pytest
import torch
from helpers import EXTREMES


@pytest.mark.parametrize("function", [torch.exp, torch.erf, torch.tanh, torch.sigmoid])
def test_functions_are_accurate(function):
    x = torch.cat(
        [torch.linspace(-87, 88, 200_001), torch.randn(200_000), torch.logspace(-30, 0, 999)]
    )
    torch.testing.assert_close(
        function(x.to("ocl")).cpu().double(), function(x.double()), rtol=2e-6, atol=1e-37
    )
    extremes = torch.tensor(EXTREMES)
    torch.testing.assert_close(
        function(extremes.to("ocl")).cpu(),
        function(extremes),
        rtol=2e-6,
        atol=1e-37,
        equal_nan=True,
    )
