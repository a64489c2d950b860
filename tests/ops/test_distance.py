import math

import pytest
import torch
from helpers import check, random


@pytest.mark.parametrize("p", [1, 1.5, 2, math.inf])
def test_all_pairs(p):
    check(lambda a, b: torch.cdist(a, b, p), random(2, 9, 70), random(11, 70), grad=True)
    check(lambda a: torch.pdist(a, p), random(13, 70), grad=True)
