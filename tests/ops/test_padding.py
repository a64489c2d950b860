import pytest
import torch.nn.functional as F
from helpers import check, in_both_formats, random


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_padding(mode):
    check(lambda x: F.pad(x, (8, 3, -2, 5, 1, 0), mode), random(2, 3, 4, 20, 9), grad=True)


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_padding_keeps_channels_last(mode, dims):
    x = in_both_formats(random(2, 3, *[5] * dims))[1]
    check(lambda x: F.pad(x, (1, 2) * dims, mode), x, grad=True)
    assert F.pad(x.to("ocl"), (1, 2) * dims, mode).stride(1) == 1


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
@pytest.mark.parametrize("padding", [(1, 1, 1, 1), (-9, 20, 0, -1), (36, -3, 2, 0), (0, 0, 0, 3)])
def test_rows_of_several_vectors(mode, padding):
    check(lambda x: F.pad(x, padding, mode), random(2, 30, 7, 37), grad=True)
