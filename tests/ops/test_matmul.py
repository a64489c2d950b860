import math

import pytest
import torch
from expecttest import assert_expected_inline
from helpers import FLOATS, among_nans, assert_matches, check, laid_out, message_of, random
from hypothesis import given, settings
from hypothesis import strategies as st

SIZES = st.sampled_from([1, 2, 5, 16, 37, 130, 301])


@settings(max_examples=40)
@given(st.data(), SIZES, SIZES, SIZES)
def test_any_layout(data, m, n, k):
    added = data.draw(st.sampled_from([(n,), (m, 1), (m, n), ()]))
    c, a, b, out = (data.draw(laid_out(shape)) for shape in (added, (m, k), (k, n), (m, n)))
    check(lambda c, a, b, out: torch.addmm(c, a, b, beta=0.5, alpha=2, out=out), c, a, b, out)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int64])
@pytest.mark.parametrize("m, n, k", [(270, 400, 530), (20, 33, 9001)], ids=["tiles", "split"])
def test_dtypes_accumulate_widely(dtype, m, n, k):
    check(torch.mm, random(m, k, dtype=dtype), random(k, n, dtype=dtype))


@pytest.mark.parametrize("rows", [1, 3, 70])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_linear(rows, dtype):
    x, w, bias = (random(*shape, dtype=dtype) for shape in [(rows, 1030), (515, 1030), (515,)])
    check(torch.nn.functional.linear, x, w, bias, grad=True)


def test_batches():
    check(torch.matmul, random(7, 40, 33), random(7, 50, 33).mT, grad=True)
    check(torch.baddbmm, random(50), random(1, 40, 33).expand(7, -1, -1), random(7, 33, 50))


def test_zero_beta_ignores_nan():
    check(lambda c, a: torch.addmm(c, a, a, beta=0), torch.full((9, 9), math.nan), random(9, 9))


def test_infinity_stays_in_its_row():
    a = random(20, 21)
    a[3, 20] = math.inf
    check(torch.mm, a, random(21, 19))


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_odd_sizes_take_nothing_from_beyond_a_row(dtype, either_program):
    a, b = (among_nans(random(*shape, dtype=dtype)) for shape in [(37, 43), (43, 51)])
    check(torch.mm, a, b)
    check(torch.mm, a[:, ::2], b[::2, ::2])


def test_output_may_be_an_input():
    check(lambda a, b: a.addmm_(b, b), random(300, 300), random(300, 300))
    a = random(300, 300)
    moved = a.to("ocl")
    torch.testing.assert_close(torch.mm(moved, moved, out=moved).cpu(), a @ a, rtol=1e-4, atol=1e-4)


def test_empty():
    check(
        lambda c, a: (a @ a.t(), a.t() @ a, torch.addmm(c, a, a.t(), beta=2)),
        random(3),
        random(3, 0),
    )


def test_errors_name_their_cause():
    a = torch.ones(2, 3, device="ocl")
    shapes = message_of(RuntimeError, torch.mm, a, a)
    assert shapes == message_of(RuntimeError, torch.mm, a.cpu(), a.cpu())
    assert "shapes cannot be multiplied (2x3 and 2x3)" in shapes
    assert_expected_inline(
        message_of(RuntimeError, torch.mm, a, a.t().half()),
        """mm: expected mat1 and mat2 to have the same dtype, but got: Float and Half""",
    )
    assert_expected_inline(
        message_of(RuntimeError, torch.mm, a, torch.ones(3, 2)),
        """Expected all tensors to be on the same device, but mm got self on ocl:0 and mat2 on cpu""",
    )


def test_products_of_mixed_dtypes():
    a, b = random(20, 16, dtype=torch.int8), random(16, 8, dtype=torch.int8)
    check(torch._int_mm, a, b)
    check(torch._weight_int8pack_mm, random(3, 16), a, random(20), exact=True)
    halves = (t.to("ocl").half() * 50 for t in (a, b))
    assert_matches(torch.mm(*halves, out_dtype=torch.float32), a.float() @ b.float() * 2500)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int32])
@pytest.mark.parametrize("m, k, n", [(3, 3, 3), (16, 16, 16), (1, 32, 7), (21, 5, 32)])
def test_many_small_products(m, k, n, dtype):
    added, a, b = (random(*shape, dtype=dtype) for shape in [(n,), (70, m, k), (70, n, k)])
    check(lambda a, b: (a @ b.mT, a @ b.mT.contiguous()), a, b)
    check(lambda c, a, b: c.baddbmm(a, b.mT, beta=2, alpha=3), added, a, b)


@pytest.mark.parametrize("gelu", [False, True])
@pytest.mark.parametrize("rows", [1, 37])
def test_an_activation_behind_a_product(gelu, rows):
    operands = random(44), random(rows, 40), random(40, 44) / 6
    check(lambda *given: torch._addmm_activation(*given, beta=0.5, use_gelu=gelu), *operands)
