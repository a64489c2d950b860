import pytest
import torch
import torch.nn.functional as F
from helpers import check, random


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bags(mode):
    def bags(table, tokens, starts):
        return F.embedding_bag(tokens, table, starts, mode=mode, padding_idx=3)

    starts = torch.tensor([0, 0, 1, 700, 700, 2000])
    check(bags, random(37, 90).t(), torch.randint(90, (3000,)), starts, grad=True)
