import math

import pytest
import torch
from helpers import check, laid_out, random, shapes
from hypothesis import given, settings
from hypothesis import strategies as st


@settings(max_examples=30)
@given(st.data(), shapes(40_000))
def test_any_layout_with_lazy_conjugates(data, shape):
    a, b = (data.draw(laid_out(shape, torch.complex64)) for _ in range(2))
    check(lambda a, b: (a.conj() * b + (1 - 2j), (a.conj().imag * b).sum(-1)), a, b)


@pytest.mark.parametrize("name", ["sqrt", "log", "asin", "acosh", "atanh", "tanh", "reciprocal"])
def test_branch_cuts_and_extremes(name):
    parts = torch.tensor([0.0, 1e-25, 0.5, 2, 1e25])
    z = torch.view_as_complex(torch.cartesian_prod(*[torch.cat([parts, -parts])] * 2))
    z = z[(z != 0) & (z.imag.abs() < (9 if name == "tanh" else math.inf))]
    want = getattr(z.cdouble(), name)().cfloat()
    torch.testing.assert_close(getattr(z.to("ocl"), name)().cpu(), want, rtol=1e-5, atol=0)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_products(dtype):
    a, b = random(3, 70, 130, dtype=dtype), random(3, 50, 130, dtype=dtype)
    check(lambda a, b: torch.baddbmm(a[..., :50], a, b.mH, alpha=1j, beta=2), a, b)


def test_a_real_result_in_a_complex_out():
    check(
        lambda x, z: torch.add(x, x, out=z),
        random(99),
        random(99, dtype=torch.complex64),
        exact=True,
    )
