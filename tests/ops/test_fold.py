import torch.nn.functional as F
from helpers import check, random


def test_patches():
    window = {"kernel_size": (3, 2), "dilation": (1, 2), "padding": (2, 1), "stride": (2, 1)}
    check(
        lambda x: F.fold(F.unfold(x, **window).sin(), (20, 31), **window),
        random(2, 3, 20, 31),
        grad=True,
    )
