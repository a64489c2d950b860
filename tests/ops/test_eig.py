import pytest
import torch
from helpers import assert_matches, message_of, random
from torch import linalg

from torch_ocl import _C

OTHERS = torch.float64, torch.complex64, torch.complex128
DTYPES = [torch.float32, *(pytest.param(dtype, marks=pytest.mark.slow) for dtype in OTHERS)]


@pytest.fixture(params=["whole", "by step"])
def method(request):
    """The second is that of large matrices."""
    before = _C.tuning()
    _C.set_tuning({"eig": request.param})
    yield
    _C.set_tuning(before)


def distance(got, want):
    """The furthest that a value of either is from all of the other's."""
    gaps = (got.cpu().cdouble().unsqueeze(-1) - want.cdouble().unsqueeze(-2)).abs()
    return max(gaps.amin(-1).max(), gaps.amin(-2).max())


def check_eig(a):
    """Holds the result to the backward error of a stable method, and returns its values."""
    values, vectors = (part.cpu() for part in linalg.eig(a.to("ocl")))
    assert values.dtype == vectors.dtype == a.dtype.to_complex()
    bound = 20 * a.size(-1) ** 0.5 * torch.finfo(a.dtype).eps
    size = a.abs().amax((-2, -1), keepdim=True).double().where(a.any((-2, -1), keepdim=True), 1)
    unit, w, v = a.cdouble() / size, values.cdouble().unsqueeze(-2) / size, vectors.cdouble()
    norm = linalg.matrix_norm(unit, 2)
    assert ((unit @ v - v * w).norm(dim=-2).amax(-1) <= bound * norm).all()
    assert ((unit.diagonal(0, -2, -1).sum(-1) - w.sum((-2, -1))).abs() <= 4 * bound * norm).all()
    assert (v.norm(dim=-2) - 1).abs().max() <= bound
    return values


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    "shape", [(1, 1), (40, 2, 2), (2, 9, 3, 3), (2, 31, 31), (70, 70)], ids=str
)
def test_random_matrices(shape, dtype, method):
    a = random(*shape, dtype=dtype).mT
    want = linalg.eigvals(a.to(torch.promote_types(dtype, torch.float64)))
    for values in (check_eig(a), linalg.eigvals(a.to("ocl"))):
        assert distance(values, want) <= 1000 * torch.finfo(dtype).eps * want.abs().max()


@pytest.mark.parametrize("n", [140, pytest.param(500, marks=pytest.mark.slow)])
def test_a_large_matrix(n):
    a = random(n, n)
    assert distance(check_eig(a), linalg.eigvals(a.double())) <= 1e-4 * n**0.5


def hard_matrices(n, dtype):
    a, eye = random(n, n, dtype=dtype), torch.eye(n, dtype=dtype)
    q, shift = linalg.qr(a).Q, eye.roll(1, 0)
    largest = torch.finfo(dtype).max
    return [
        eye * 0,
        eye,
        eye * 0 + 1,
        a.triu(),
        a.tril(-1),
        shift,  # on which the usual shifts make no progress
        eye.flip(0),
        shift.tril() + eye,  # one Jordan block
        q @ shift.tril() @ q.mH,
        q,
        a - a.mH,
        a + a.mH,
        a[:, :2] @ a[:2],
        torch.block_diag(*[a[:2, :2]] * (n // 2)),
        shift.tril() - shift.tril().T,
        a * (a.abs() > 1.5),
        a * (largest / 100 / n),
        a * largest**-0.9,
    ]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [4, 36])
def test_hard_matrices(n, dtype, method):
    check_eig(torch.stack(hard_matrices(n, dtype)))


def test_balancing_keeps_the_digits_of_a_badly_scaled_matrix():
    a, scales = random(12, 12), 2.0 ** torch.arange(-24, 24, 4)
    got = linalg.eigvals((a * scales / scales[:, None]).to("ocl"))
    assert distance(got, linalg.eigvals(a.double())) <= 1e-4


def test_a_real_matrix_has_real_or_conjugate_results():
    values, vectors = (part.cpu() for part in linalg.eig(random(21, 21).to("ocl")))
    firsts, reals = (values.imag > 0).nonzero()[:, 0], values.imag == 0
    assert len(firsts) and 2 * len(firsts) + reals.sum() == 21
    assert values[firsts + 1].equal(values[firsts].conj())
    assert vectors[:, firsts + 1].equal(vectors[:, firsts].conj())
    assert not vectors[:, reals].imag.any()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_gradients(dtype):
    def gradient(a):
        values, vectors = linalg.eig(a.requires_grad_())
        loss = (vectors.abs().square() * values.sin().real.unsqueeze(-2))[..., 0, :].sum()
        return torch.autograd.grad(loss + linalg.eigvals(a).abs().sum(), a)[0]

    a = random(2, 6, 6, dtype=dtype) / 4 + torch.arange(6).diag()
    want = gradient(a.to(torch.promote_types(dtype, torch.float64), copy=True))
    assert_matches(gradient(a.to("ocl")), want, dtype)


def test_empty_input_and_given_outputs():
    for shape in ((0, 0), (0, 3, 3), (2, 0, 0)):
        values, vectors = linalg.eig(torch.empty(shape, device="ocl"))
        assert (values.shape, vectors.shape) == (shape[:-1], shape)
    a, out = random(5, 5), torch.empty(5, 2, dtype=torch.complex64, device="ocl")[:, 0]
    linalg.eigvals(a.to("ocl"), out=out)
    assert distance(out, linalg.eigvals(a)) <= 1e-5


@pytest.mark.parametrize("function", [linalg.eig, linalg.eigvals])
def test_bad_input_is_refused(function):
    for bad in (torch.nan, torch.inf):
        a = torch.tensor([[1, 2], [bad, 3]], device="ocl")
        assert "infs or NaNs" in message_of(RuntimeError, function, a)
    assert "square" in message_of(RuntimeError, function, torch.ones(2, 3, device="ocl"))
