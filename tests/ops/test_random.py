import math

import mpmath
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


def test_more_continuous_distributions():
    x = torch.empty(COUNT, device="ocl")
    assert distance(x.cauchy_(1, 2), torch.distributions.Cauchy(1, 2).cdf) < 1.95
    assert distance(x.log_normal_(1, 0.5), torch.distributions.LogNormal(1, 0.5).cdf) < 1.95
    for shape in (0.2, 1, 30):
        draws = torch._standard_gamma(x.fill_(shape))
        assert (
            distance(draws, torch.distributions.Gamma(torch.tensor(shape).double(), 1).cdf) < 1.95
        )
    shares = torch._sample_dirichlet(torch.tensor([0.5, 0.5], device="ocl").expand(COUNT, 2))
    assert distance(shares[:, 0], lambda t: t.sqrt().asin() * 2 / math.pi) < 1.95


def assert_follows(samples, chances):
    """The same statistic, which is cautious for counts."""
    seen = samples.cpu().long().flatten().bincount(minlength=len(chances)) / samples.numel()
    assert len(seen) == len(chances)
    assert (seen.double() - chances).cumsum(0).abs().max() * math.sqrt(samples.numel()) < 1.95


def test_counts():
    kinds, x = torch.distributions, torch.empty(COUNT, device="ocl")
    for rate in (0.3, 9, 10, 5000):
        assert_follows(
            torch.poisson(x.fill_(rate)),
            kinds.Poisson(torch.tensor(rate).double())
            .log_prob(torch.arange(6000.0).double())
            .exp(),
        )
    for n, p in ((7, 0.3), (900, 0.999), (40, 0.4), (5000, 0.7)):
        law = kinds.Binomial(n, torch.tensor(p).double())
        assert_follows(
            torch.binomial(x.fill_(n), torch.full_like(x, p)),
            law.log_prob(torch.arange(n + 1.0).double()).exp(),
        )
    assert_follows(x.geometric_(0.2) - 1, 0.2 * 0.8 ** torch.arange(200.0).double())


def test_choices_and_permutations():
    chances = torch.tensor([0, 0.2, 0, 0.5, 0.3, 0])
    weights = (3 * chances).to("ocl")
    for draws in (weights.multinomial(COUNT, True), weights.expand(COUNT, 6).multinomial(2)[:, 0]):
        assert_follows(draws, chances)
        assert draws.unique().tolist() == [1, 3, 4]
    with pytest.raises(RuntimeError, match="element < 0"):
        (weights - 0.1).multinomial(3, True).cpu()
    order = torch.randperm(COUNT, device="ocl")
    assert order.sort().values.cpu().equal(torch.arange(COUNT))
    assert distance(order[:20_000], lambda t: t / COUNT) < 1.95


@pytest.mark.parametrize("own, other", [(0.3, 0.6), (4, 1.5), (200, 900)])
def test_reparameterised_gradients(own, other):
    own, other = mpmath.mpf(own), mpmath.mpf(other)

    def gamma(x):
        density = x ** (own - 1) * mpmath.exp(-x) / mpmath.gamma(own)
        return -mpmath.diff(lambda a: mpmath.gammainc(a, 0, x, regularized=True), own) / density

    def beta(x):
        density = x ** (own - 1) * (1 - x) ** other / mpmath.beta(own, other)
        return (
            -mpmath.diff(lambda a: mpmath.betainc(a, other, 0, x, regularized=True), own) / density
        )

    ratios = torch.tensor([0.8, 0.99, 1.01, 1.2], device="ocl")
    shape, total = (torch.full_like(ratios, float(n)) for n in (own, own + other))
    for x in (shape * ratios, shape * ratios + 1.5):
        want = [float(gamma(mpmath.mpf(v))) for v in x.tolist()]
        assert torch._standard_gamma_grad(shape, x).tolist() == pytest.approx(want, rel=1e-4)
    x = shape / total * ratios
    want = [float(beta(mpmath.mpf(v))) for v in x.tolist()]
    assert torch._dirichlet_grad(x, shape, total).tolist() == pytest.approx(want, rel=1e-3)


def test_a_half_exponential_is_never_zero():
    x = torch.empty(100_000, dtype=torch.float16, device="ocl")
    assert x.exponential_(10_000).min().item() == 2**-24
    assert x.exponential_(math.inf).max().item() == 0


def test_random_slopes_are_in_range_and_reach_the_gradient():
    x = torch.linspace(-2, 2, 1000, device="ocl").requires_grad_()
    y = F.rrelu(x, 0.1, 0.3, training=True)
    [slopes] = torch.autograd.grad(y.sum(), x)
    assert y.equal(x * slopes) and slopes[500:].eq(1).all()
    assert 0.1 <= slopes[:500].min() < 0.11 < 0.29 < slopes[:500].max() < 0.3
