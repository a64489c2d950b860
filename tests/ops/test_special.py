"""Special functions over their whole range, against mpmath, which comes with PyTorch."""

import math
from functools import partial

import mpmath as mp
import pytest
import torch
from helpers import check, need
from torch import special

POSITIVE = torch.cat([torch.logspace(-30, 5, 36), torch.linspace(0.03, 30, 70)])
EITHER = torch.cat([POSITIVE, -POSITIVE])
TAILS = torch.logspace(-35, -0.01, 60)
# Each has its arguments, its reference, and whether it oscillates, so that its error is absolute.
FUNCTIONS = {
    special.erfcx: (EITHER[EITHER > -9], lambda x: mp.erfc(x) * mp.exp(x * x), False),
    special.log_ndtr: (EITHER[EITHER < 5], lambda x: mp.log(mp.ncdf(x)), False),
    special.erfinv: (torch.cat([TAILS, TAILS[-12:] - 1]), mp.erfinv, False),
    special.ndtri: (TAILS, lambda p: mp.erfinv(2 * p - 1) * mp.sqrt(2), False),
    special.digamma: (EITHER[EITHER.frac() != 0], mp.digamma, True),
    special.i0e: (EITHER, lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), False),
    special.i1: (EITHER[EITHER.abs() < 80], lambda x: mp.besseli(1, x), False),
    special.scaled_modified_bessel_k0: (POSITIVE, lambda x: mp.besselk(0, x) * mp.exp(x), False),
    special.scaled_modified_bessel_k1: (POSITIVE, lambda x: mp.besselk(1, x) * mp.exp(x), False),
    special.bessel_j0: (EITHER, lambda x: mp.besselj(0, x), True),
    special.bessel_j1: (EITHER, lambda x: mp.besselj(1, x), True),
    special.bessel_y0: (POSITIVE, lambda x: mp.bessely(0, x), True),
    special.bessel_y1: (POSITIVE, lambda x: mp.bessely(1, x), True),
    special.airy_ai: (EITHER[EITHER.abs() < 20], mp.airyai, True),
}
PRECISIONS = [
    (torch.float32, 1e-5),
    pytest.param(torch.float64, 1e-12, marks=pytest.mark.sample(3)),
]


def assert_accurate(function, reference, arguments, dtype, rtol, atol):
    need(dtype)
    with mp.workdps(50):
        rows = zip(*(t.tolist() for t in arguments), strict=True)
        want = torch.tensor(
            [float(reference(*map(mp.mpf, row))) for row in rows], dtype=torch.float64
        )
    got = function(*(t.to("ocl", dtype) for t in arguments)).cpu()
    torch.testing.assert_close(got, want.to(dtype), rtol=rtol, atol=atol)


@pytest.mark.parametrize("dtype, error", PRECISIONS)
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_of_one_argument(function, dtype, error):
    x, reference, oscillates = FUNCTIONS[function]
    assert_accurate(function, reference, [x], dtype, error, error * oscillates)


@pytest.mark.parametrize("dtype, error", PRECISIONS)
def test_of_two_arguments(dtype, error):
    shapes = torch.tensor([1e-5, 0.3, 1, 7, 40, 900, 5000])
    a, ratio = torch.cartesian_prod(shapes, torch.tensor([0.9, 0.99, 1, 1.1])).t()
    upper = special.gammaincc
    assert_accurate(
        upper,
        lambda a, x: mp.gammainc(a, x, regularized=True),
        [a, a * ratio],
        dtype,
        10 * error,
        0,
    )
    s, q = torch.cartesian_prod(
        torch.tensor([2.0, 3, 12]), torch.tensor([-40.3, 0.01, 1, 25, 999])
    ).t()
    assert_accurate(special.zeta, mp.zeta, [s, q], dtype, error, 0)


@pytest.mark.parametrize("dtype, error", PRECISIONS)
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_polygamma(order, dtype, error):
    x = torch.cat([torch.logspace(-5, 5, 21), torch.linspace(-9.93, 30, 70)])
    assert_accurate(partial(special.polygamma, order), partial(mp.psi, order), [x], dtype, error, 0)


@pytest.mark.sample(4)
@pytest.mark.parametrize(
    "name",
    """acos acosh asin asinh atan atanh cosh sinh tan exp2 erfc erfinv lgamma digamma logit frac
    special.entr special.erfcx special.log_ndtr special.ndtri special.bessel_y0
    special.modified_bessel_k1 nn.functional.softplus nn.functional.logsigmoid nn.functional.elu
    nn.functional.hardshrink nn.functional.softshrink nn.functional.hardsigmoid""".split(),  # noqa: SIM905
)
def test_edges_match_the_cpu(name):
    function = torch
    for part in name.split("."):
        function = getattr(function, part)
    x = torch.tensor([0.0, -0.0, 1, -1, 1e-30, -2, 88, -88, 1e30, math.inf, -math.inf, math.nan])
    torch.testing.assert_close(
        function(x.to("ocl")).cpu(), function(x), equal_nan=True, rtol=1e-5, atol=1e-30
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_nextafter_steps_in_the_stored_dtype(dtype):
    x = torch.tensor([0, 1, -1, math.inf, 1e-40], dtype=dtype)
    assert x.to("ocl")[:, None].nextafter(x.to("ocl")).cpu().equal(x[:, None].nextafter(x))


def test_integers():
    a, b = torch.randint(-(2**40), 2**40, (2, 500)) // 6 * 6
    check(lambda a, b: (a.gcd(b), a << b % 70, a >> b % 70), a, b)
