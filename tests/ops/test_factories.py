import pytest
import torch
from helpers import FLOATS, assert_matches, need


@pytest.mark.filterwarnings("ignore:torch.range")
@pytest.mark.parametrize(
    "make",
    [
        lambda **on: torch.tril_indices(5, 9, -2, **on),
        lambda **on: torch.triu_indices(9, 5, 1, dtype=torch.int32, **on),
        lambda **on: torch.triu_indices(0, 3, **on),
        lambda **on: torch.range(1, 2, 0.25, **on),
        lambda **on: torch.range(9, 1, -4, dtype=torch.long, **on),
        lambda **on: torch.kaiser_window(9, **on),
    ],
)
def test_factories(make):
    assert_matches(make(device="ocl"), make())


@pytest.mark.parametrize("dtype", FLOATS)
def test_arange_is_as_precise_as_on_the_cpu(dtype):
    need(dtype)
    got = torch.arange(-300, 300, 0.1, dtype=dtype, device="ocl").cpu()
    want = torch.arange(-300, 300, 0.1, dtype=torch.float64)
    torch.testing.assert_close(got.double(), want, rtol=torch.finfo(dtype).eps, atol=1e-12)
