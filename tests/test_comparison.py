"""The databases' comparison refuses what is wrong."""

import pytest
import torch
from comparison import assert_as_good


def compare(got, want, exact, dtype=torch.float32):
    got, want = (torch.tensor(values, dtype=dtype) for values in (got, want))
    assert_as_good([got], [want], lambda: [torch.tensor(exact, dtype=torch.float64)])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_small_results_are_not_taken_for_zeros(dtype):
    small = [1e-3, -5e-4, 2e-4]
    compare([1.002e-3, -5e-4, 2e-4], small, small, dtype)
    with pytest.raises(AssertionError):
        compare([0, 0, 0], small, small, dtype)


def test_the_cpus_error_in_a_large_value_does_not_excuse_a_small_one():
    exact, cpu = [1e6, 1, 2], [1e6 + 100, 1, 2]
    compare([1e6 - 300, 1, 2], cpu, exact)
    with pytest.raises(AssertionError):
        compare([1e6, 1.5, 2], cpu, exact)
