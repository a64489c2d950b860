import torch
from helpers import EXTREMES, check


def test_nan_passes_through_clamps():
    x, y = torch.tensor(EXTREMES), torch.tensor(EXTREMES[::-1])
    check(lambda x, y: (x.relu(), x.clamp(-1, 1), x.maximum(y), x.minimum(y)), x, y, exact=True)
