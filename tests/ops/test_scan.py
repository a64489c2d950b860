import math

import pytest
import torch
from helpers import check, laid_out, need, random, shapes
from hypothesis import given
from hypothesis import strategies as st


@given(st.data(), shapes().filter(len), st.sampled_from([torch.float32, torch.int64]))
def test_any_layout(data, shape, dtype):
    dim = data.draw(st.integers(0, len(shape) - 1))
    check(lambda x: (x.cumsum(dim), x.cummax(dim)), data.draw(laid_out(shape, dtype)))


@pytest.mark.parametrize("shape", [(3_000_001,), (70_000, 3)])
def test_long_lines_stay_accurate(shape):
    check(lambda x: x.cumsum(0), torch.rand(shape))
    check(lambda x: (x.cumsum(0), x.cummin(0)), random(*shape, dtype=torch.int64))


def test_half_precision_accumulates_in_float32():
    check(lambda x: x.cumsum(0), torch.rand(50_000, dtype=torch.bfloat16))


def test_infinities_and_nan():
    x = random(3, 5000)
    x[0, :40], x[1, 2000], x[2, [7, 4000]] = -math.inf, math.inf, math.nan
    check(lambda x: (x.logcumsumexp(1), x.cummax(1)), x)


def test_complex_products():
    need(torch.complex128)
    check(lambda z: z.cumprod(1), torch.polar(torch.ones(2, 900), random(2, 900)).cdouble())
