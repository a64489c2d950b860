import math

import pytest
import torch
import torch.nn.functional as F
from helpers import FLOATS, need

COUNT = 200_003


def distance(samples, cdf):
    """Kolmogorov and Smirnov's statistic, scaled so that 1.95 is its 99.9th percentile."""
    ordered = cdf(samples.cpu().double().sort().values)
    return (ordered - torch.linspace(0, 1, len(ordered))).abs().max() * math.sqrt(len(ordered))


def philox(counter, key):
    for _ in range(10):
        p, q = counter[0] * 0xD2511F53, counter[2] * 0xCD9E8D57
        counter = [
            q >> 32 ^ counter[1] ^ key[0],
            q % 2**32,
            p >> 32 ^ counter[3] ^ key[1],
            p % 2**32,
        ]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter


def test_the_stream_is_philox_on_every_device_and_schedule():
    assert philox([0] * 4, [0, 0]) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # published
    torch.manual_seed(5 << 32 | 7)
    for call in range(2):
        words = [philox([i // 32 * 8 + i % 8, 0, call, 0], [7, 5])[i // 8 % 4] for i in range(99)]
        assert torch.rand(99, device="ocl").tolist() == [(word >> 8) / 2**24 for word in words]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_distributions(dtype):
    need(dtype)
    x = torch.empty(COUNT, dtype=dtype, device="ocl")
    assert distance(x.uniform_(-1, 3), lambda t: (t + 1) / 4) < 1.95
    assert distance(x.exponential_(2), lambda t: 1 - (-2 * t).exp()) < 1.95
    assert distance(x.normal_(1, 2), lambda t: torch.special.ndtr((t - 1) / 2)) < 1.95
    for lag in (1, 8):
        assert torch.stack([x[lag:], x[:-lag]]).cpu().corrcoef()[0, 1].abs() < 0.01


@pytest.mark.parametrize("dtype", FLOATS[1:3])
def test_uniform_never_reaches_its_upper_bound(dtype):
    x = torch.rand(COUNT, dtype=dtype, device="ocl").cpu()
    assert 0 <= x.min() < 0.01 < 0.99 < x.max() < 1


def test_integers():
    counts = torch.randint(-2, 3, (COUNT,), device="ocl").cpu().add(2).bincount()
    assert (counts / COUNT).tolist() == pytest.approx([0.2] * 5, abs=0.005)
    assert torch.empty(
        COUNT, dtype=torch.int8, device="ocl"
    ).random_().cpu().unique().tolist() == list(range(128))


def test_bernoulli():
    chances = torch.tensor([[0.0], [0.3], [1.0]], device="ocl").expand(3, COUNT)
    assert chances.bernoulli().mean(1).tolist() == pytest.approx([0, 0.3, 1], rel=0.02)
    assert torch.empty(COUNT, device="ocl").bernoulli_(0.3).mean().item() == pytest.approx(
        0.3, rel=0.02
    )


def test_strided_fill_touches_only_its_view():
    base = torch.full((30, 41), -9.0, device="ocl")
    base[2::3, 1::2].t().uniform_()
    inside = torch.zeros(30, 41, dtype=torch.bool)
    inside[2::3, 1::2] = True
    assert (base.cpu() != -9).equal(inside)


@pytest.mark.parametrize("dtype", FLOATS)
def test_dropout_and_its_gradient_share_a_mask(dtype):
    need(dtype)
    x = (torch.rand(301, 701) + 1).to("ocl", dtype).t().requires_grad_()
    y = F.dropout(x, 0.75)
    y.backward(torch.ones_like(y))
    x, y, grad = x.detach().cpu(), y.detach().cpu(), x.grad.cpu()
    assert (y != 0).float().mean() == pytest.approx(0.25, abs=0.005)
    assert y.equal(x * grad)
    assert grad.unique().tolist() == [0, 4]
