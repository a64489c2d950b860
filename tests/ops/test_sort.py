import math

import pytest
import torch
from helpers import check, laid_out, need, random, shapes
from hypothesis import given
from hypothesis import strategies as st


@given(
    st.data(), shapes().filter(len), st.sampled_from([torch.float32, torch.int64]), st.booleans()
)
def test_is_stable_in_any_layout(data, shape, dtype, descending):
    dim = data.draw(st.integers(0, len(shape) - 1))
    k = data.draw(st.integers(0, shape[dim]))
    x = data.draw(laid_out(shape, dtype))
    want = x.sort(dim=dim, descending=descending, stable=True)
    for got, count in (
        (x.to("ocl").sort(dim, descending), shape[dim]),
        (x.to("ocl").topk(k, dim, descending), k),
    ):
        assert all(a.cpu().equal(b.narrow(dim, 0, count)) for a, b in zip(got, want, strict=True))


@pytest.mark.parametrize("k", [1, 50, 3000, 300_001])
def test_long_rows(k):
    x = random(2, 300_001).round(decimals=2)
    assert x.to("ocl").topk(k).indices.cpu().equal(x.argsort(descending=True, stable=True)[:, :k])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
def test_nan_sorts_last_and_zeros_tie(dtype):
    need(dtype)
    x = torch.tensor(
        [0.0, math.nan, -0.0, math.inf, -math.nan, -1, 0.0, -math.inf] * 30, dtype=dtype
    )
    check(lambda x: (x.sort(stable=True), x.sort(stable=True, descending=True)), x, exact=True)


def test_order_statistics_point_at_their_values():
    x = random(20, 3000).round(decimals=1)
    x[3, 5:9] = math.nan
    for function in (torch.median, torch.nanmedian, torch.mode, lambda x, d: x.kthvalue(700, d)):
        values, indices = (part.cpu() for part in function(x.to("ocl"), 1))
        for want in (function(x, 1).values, x.gather(1, indices[:, None])[:, 0]):
            torch.testing.assert_close(values, want, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.int8, torch.int64])
@pytest.mark.parametrize("dim", [0, 1])
def test_selecting_from_long_lines(dtype, dim):
    x = random(3, 40_001, dtype=dtype)
    if dtype.is_floating_point:
        x[1, 5:9], x[2] = math.nan, x[2].round()
    x = x.transpose(dim, 1)
    for k in (65, 20_000, 40_001):
        values, indices = x.to("ocl").kthvalue(k, dim)
        assert indices.cpu().equal(x.argsort(dim=dim, stable=True).select(dim, k - 1))
        torch.testing.assert_close(values.cpu(), x.kthvalue(k, dim)[0], equal_nan=True)
    check(lambda x: (x.median(dim)[0], x.nanmedian(dim, True)[0], x.nanmedian()), x, exact=True)
