import torch
from helpers import check, random


def test_fake_quantization():
    x, scales, zeros = random(3, 50), torch.tensor([0.1, 0.3, 0.02]), torch.tensor([0, 3, 9]).int()
    check(
        lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 2, 0, 15), x, grad=True, exact=True
    )
    check(
        lambda x, s, z: torch.fake_quantize_per_tensor_affine(x, s[0], z[1], 0, 15),
        x,
        scales,
        zeros,
        exact=True,
    )
    check(
        lambda *given: torch.fake_quantize_per_channel_affine(*given, 0, 0, 15),
        x,
        scales,
        zeros,
        exact=True,
    )
