import torch
from helpers import check, random


def test_many_values_among_many_edges():
    x, edges = random(50_000), random(300).sort().values
    check(lambda x, e: (torch.bucketize(x, e), torch.isin(x, x[:900])), x, edges, exact=True)
