import pytest
import torch
from helpers import check, random


@pytest.mark.parametrize("how", ["sum", "mean", "max"])
def test_empty_and_long_segments(how):
    def reduce(x, lengths):
        return torch.segment_reduce(x, how, lengths=lengths, initial=0)

    check(reduce, random(304, 5), torch.tensor([3, 0, 300, 1]), grad=True)
