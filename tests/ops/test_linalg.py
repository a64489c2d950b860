"""At sizes of several panels, where OpInfo's samples fit in one."""

import pytest
import torch
from helpers import assert_matches, bounds, check, need, random
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import linalg

from torch_ocl import _C

DTYPES = [torch.float32, torch.complex128]
SHAPES = [(2, 75, 75), (300, 40), (3, 33, 90), (1, 1)]


def eye_like(a):
    return torch.eye(a.size(-1), dtype=a.dtype).expand(*a.shape[:-2], -1, -1)


def assert_near(got, want, norm=None):
    """Within the backward error of a stable method. The largest element stands in for the norm."""
    norm = want.abs().max() if norm is None else norm
    bound = 20 * max(got.shape[-2:]) ** 0.5 * torch.finfo(got.dtype).eps * norm
    assert (got - want).abs().max() <= bound


def on_device(function, *arguments):
    return [part.cpu() for part in function(*(t.to("ocl") for t in arguments))]


@settings(max_examples=30)
@given(st.sampled_from([1, 31, 33, 100]), st.sampled_from(DTYPES), *[st.booleans()] * 4)
def test_triangular_solves(size, dtype, upper, left, unit, adjoint):
    a = random(2, size, size, dtype=dtype) / size + torch.eye(size)
    b = random(*((size, 5) if left else (5, size)), dtype=dtype)
    options = {"upper": upper, "left": left, "unitriangular": unit}
    check(lambda a, b: linalg.solve_triangular(a.mH if adjoint else a, b, **options), a, b)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_lu_and_qr(shape, dtype):
    a = random(*shape, dtype=dtype)
    p, lower, upper = on_device(linalg.lu, a)
    assert_near(p @ lower @ upper, a)
    assert lower.abs().max() <= 2**0.5
    q, r = on_device(lambda a: linalg.qr(a, "complete"), a)
    assert_near(q @ r, a)
    assert_near(q.mH @ q, eye_like(q))
    assert r.equal(r.triu())


@pytest.mark.parametrize("dtype", DTYPES)
def test_solvers(dtype):
    root, b = random(2, 130, 260, dtype=dtype), random(130, 4, dtype=dtype)
    a = root @ root.mH / 260 + torch.eye(130)
    check(
        lambda a: (
            linalg.cholesky(a),
            linalg.cholesky(a, upper=True),
            linalg.inv(a),
            linalg.slogdet(a),
        ),
        a,
    )
    check(lambda a, b: (linalg.solve(a, b), linalg.solve(a, b.mH, left=False)), a, b)
    check(lambda a, b: linalg.lstsq(a[0].mH, b.repeat(2, 1), driver="gels").solution, root, b)


@pytest.mark.parametrize("dtype", DTYPES)
def test_indefinite_systems(dtype):
    half, b = random(70, 70, dtype=dtype).tril(-1), random(70, 2, dtype=dtype)
    a = half + half.mH
    factors, pivots = linalg.ldl_factor(a.to("ocl"), hermitian=True)
    assert (pivots < 0).any()
    x = linalg.ldl_solve(factors, pivots, b.to("ocl"), hermitian=True).cpu()
    assert_near(a @ x / x.abs().max() + 10, b / x.abs().max() + 10)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rank", [None, 3, 0])
@pytest.mark.parametrize("shape", SHAPES)
def test_svd_and_eigh(shape, rank, dtype):
    a = random(*shape, dtype=dtype)
    if rank is not None:
        a = a[..., :rank] @ random(min(rank, shape[-1]), shape[-1], dtype=dtype) * 1e-12
    u, s, vh = on_device(linalg.svd, a)
    assert_near(u[..., : s.size(-1)] * s.unsqueeze(-2) @ vh[..., : s.size(-1), :], a)
    assert_near(s, linalg.svdvals(a))
    hermitian = a.mH @ a - (a.mH @ a).flip(-1, -2)
    values, vectors = on_device(linalg.eigh, hermitian)
    assert_near(vectors * values.unsqueeze(-2) @ vectors.mH, hermitian)
    assert values.equal(values.sort().values)
    for basis in (u, vh, vectors):
        assert_near(basis.mH @ basis, eye_like(basis))


@pytest.mark.slow
def test_svd_converges_on_values_that_span_sixty_orders():
    from torch.testing._internal.common_utils import random_sparse_matrix

    need(torch.float64)
    a = random_sparse_matrix(300, 300, 0.017, dtype=torch.float64)
    u, s, v = (part.cpu() for part in torch.pca_lowrank(a.to("ocl"), q=200))
    centred = a.to_dense() - a.to_dense().mean(0)
    assert_near(u * s @ v.mH, centred)
    assert_near(s, linalg.svdvals(centred)[:200])
    for basis in (u, v):
        assert_near(basis.mH @ basis, eye_like(basis))


def test_failures_name_their_cause():
    a = torch.eye(80, device="ocl")
    a[40, 40] = 0
    with pytest.raises(linalg.LinAlgError, match="leading minor of order 41"):
        linalg.cholesky(a)
    with pytest.raises(linalg.LinAlgError, match="diagonal element 41 is zero"):
        linalg.inv(a)
    with pytest.raises(linalg.LinAlgError, match="failed to converge"):
        linalg.svd(a[:5, :5] / 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_factors_of_deficient_tiny_and_huge_matrices(dtype, scale):
    def assert_unitary(q):
        torch.testing.assert_close(
            q.mH @ q, torch.eye(32, dtype=q.dtype).expand_as(q), rtol=0, atol=2e-5
        )

    def assert_gives(product, matrix):
        _, atol = bounds(dtype, matrix.abs().max().item())
        torch.testing.assert_close(product / scale, matrix, rtol=0, atol=atol)

    def factors(function, matrix):
        parts = function((matrix * scale).to("ocl"))
        return [part.cpu().to(torch.complex128) for part in parts]

    thin = random(32, 3, dtype=dtype)
    a = torch.stack(
        [torch.ones(32, 32), torch.zeros(32, 32), thin @ thin.mH, thin @ thin.mH + torch.eye(32)]
    )
    exact = a.to(torch.complex128)
    q, r = factors(linalg.qr, a)
    assert_unitary(q), assert_gives(q @ r, exact)
    u, s, vh = factors(linalg.svd, a)
    assert_unitary(u), assert_unitary(vh), assert_gives(u * s[:, None] @ vh, exact)
    w, v = factors(linalg.eigh, a)
    assert_unitary(v), assert_gives(v * w[:, None] @ v.mH, exact)
    p, lower, upper = factors(linalg.lu, a)
    assert_gives(p @ lower @ upper, exact)
    lower, _ = factors(linalg.cholesky_ex, a[3])
    assert_gives(lower @ lower.mH, exact[3])


def hard_spectra(size):
    steps = torch.arange(size, dtype=torch.float64)
    ones = torch.ones(size - 1, dtype=torch.float64)
    wilkinson = (steps % 21 - 10).abs().diag() + torch.where(steps[1:] % 21 > 0, 1, 1e-6).diag(-1)
    basis = linalg.qr(random(size, size).double()).Q
    spectra = 0.7**steps, 1 + 1e-7 * steps, steps // 10, (-1) ** steps, steps == 0
    graded = random(size, size) * 0.6 ** (steps + steps[:, None])
    halves = [wilkinson, ones.diag(-1), steps.diag(), graded, torch.ones(size, size)]
    lower = torch.stack([*halves, *(basis * values @ basis.T for values in spectra)]).tril()
    return lower + lower.tril(-1).mT


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64])
@pytest.mark.parametrize("size, reduction", [(65, "by column"), (128, "whole"), (150, "whole")])
def test_large_eigenproblems_with_close_and_graded_values(size, reduction, dtype):
    need(dtype)
    given = hard_spectra(size).to(dtype)
    _C.set_tuning({"tridiagonal": reduction})
    try:
        all_values, all_vectors = on_device(linalg.eigh, given)
        assert linalg.eigvalsh(given.to("ocl")).cpu().equal(all_values)
    finally:
        _C.set_tuning({})
    for a, values, vectors in zip(given, all_values, all_vectors, strict=True):
        exact = linalg.eigvalsh(a.to(torch.complex128))
        assert_near(values.expand(size, -1), exact.expand(size, -1))
        assert_near(vectors * values @ vectors.mH, a, norm=exact.abs().max())
        assert_near(vectors.mH @ vectors, eye_like(a))


@pytest.mark.parametrize("function", [linalg.eigh, linalg.svd])
def test_a_large_matrix_that_is_not_finite(function):
    a = random(70, 70)
    a[9, 3] = torch.nan
    with pytest.raises(linalg.LinAlgError, match="failed to converge"):
        function(a.to("ocl"))


def test_the_svd_does_not_chase_rounding_errors():
    need(torch.float64)
    a = torch.zeros(150, 100, dtype=torch.float64)
    a[:50] = random(50, 100, dtype=a.dtype) * torch.logspace(0, -100, 50, dtype=a.dtype)[:, None]
    waits = _C.activity()["waits"]
    u, s, vh = linalg.svd(a.to("ocl"), full_matrices=False)
    assert _C.activity()["waits"] - waits <= 22  # one for each sweep
    assert_matches(s, linalg.svdvals(a))
    assert_matches(u * s @ vh, a)
    assert_matches(u.mT @ u, torch.eye(100, dtype=a.dtype))
