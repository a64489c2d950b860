import pytest
import torch
from helpers import assert_matches, count_launches, random, run_code
from sparse_helpers import (
    COO,
    CSC,
    CSR,
    agree,
    assert_valid,
    each_layout,
    holed,
    in_layout,
    quiet,
    raises_by_now,
    repeating,
    sparse,
)

from torch_ocl._ops.layouts import sparse_matmul

pytestmark = quiet


def uneven(dtype=torch.float32):
    """Some rows are empty, and some hold many pieces."""
    shares = torch.tensor([0, 0.01, 1, 0.002, 0, 0.7, 0.1, 1, 0])[:, None]
    return random(9, 700, dtype=dtype) * (torch.rand(9, 700) < shares)


def wide(x):
    return x.to(torch.complex128 if x.is_complex() else torch.float64)


@pytest.mark.parametrize("width", [0, 1, 3, 8, 13, 40, 70, 300])
def test_widths_and_uneven_rows(width):
    a, b = uneven(), random(700, width)
    x, y = a.to_sparse_csr().to("ocl"), b.to("ocl")
    assert_matches(x @ y, wide(a) @ wide(b), a.dtype)
    assert (x @ y).equal(x @ y)


def test_a_dense_operand_that_is_not_aligned():
    a, b = uneven(), random(700 * 8 + 1)
    got = a.to_sparse_csr().to("ocl") @ b.to("ocl")[1:].view(700, 8)
    assert_matches(got, wide(a) @ wide(b)[1:].view(700, 8), a.dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.complex64, torch.int32], ids=str)
def test_dtypes(dtype):
    a, b, c = uneven(dtype), random(72, 700, dtype=dtype), random(72, dtype=dtype)
    x, y, z = a.to_sparse().to("ocl"), b.to("ocl").mH, c.to("ocl")
    want = torch.addmm(wide(c), wide(a), wide(b).mH, beta=2, alpha=3)
    got = torch.addmm(z, x, y, beta=2, alpha=3)
    assert_matches(got, want if dtype != torch.int32 else want.int(), dtype)


@each_layout
def test_either_side_vectors_and_batches(layout):
    a, b, c = holed(6, 12), random(12, 6), random(6, 6)
    x, y, z = in_layout(a, layout).to("ocl"), b.to("ocl"), c.to("ocl")
    assert_matches(x @ y, a @ b)
    assert_matches(y @ x, b @ a)
    assert_matches(x @ y[:, 0], a @ b[:, 0])
    assert_matches(z.clone().addmm_(x, y, beta=2), a @ b + 2 * c)
    assert_matches(torch.addmm(z * torch.nan, x, y, beta=0, out=z), a @ b)
    a, b = a * random(3, 1, 1), random(3, 12, 2)
    assert_matches(torch.bmm(in_layout(a, layout).to("ocl"), b.to("ocl")), a @ b)


@pytest.mark.parametrize("product", [torch.mm, torch.sparse.mm])
def test_gradients(product):
    agree(product, repeating(40, (7, 9)), random(9, 5), grad=True)
    agree(product, sparse(7, 9, layout=CSR), random(9, 5), grad=True)


def test_takes_little_memory_and_few_launches():
    x, y = sparse(200, 200, layout=CSR, share=0.5).to("ocl"), random(200, 256).to("ocl")
    before = torch.ocl.memory_allocated()
    torch.ocl.reset_peak_memory_stats()
    assert count_launches(lambda: x @ y) == 2
    assert torch.ocl.max_memory_allocated() - before < x._nnz() * 256 * 4 / 20


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax", "amin"])
def test_reductions(reduce):
    a = uneven().to_sparse_csr()
    a = torch.sparse_csr_tensor(a.crow_indices().int(), a.col_indices().int(), a.values(), a.shape)
    agree(lambda a, b: torch.sparse.mm(a, b, reduce), a, random(700, 9), grad=True)


@pytest.mark.parametrize("depth", [0, 3, 40, 150])
def test_sampled_addmm(depth):
    def product(*operands):
        return torch.sparse.sampled_addmm(*operands, alpha=2, beta=3)

    agree(product, sparse(7, 9, layout=CSR), random(7, depth), random(depth, 9), grad=depth > 0)
    agree(product, sparse(7, 9, layout=CSR), random(2, 7, depth), random(2, depth, 9))


@pytest.mark.parametrize("most", [7, 1 << 22])
def test_two_sparse_matrices(most, monkeypatch):
    monkeypatch.setattr(sparse_matmul, "_MOST_TERMS", most)
    agree(torch.sparse.mm, repeating(20, (6, 7)).coalesce(), sparse(7, 5), grad=True)
    a, b, c = holed(6, 7), holed(7, 5), holed(6, 5)
    x, y, z = (in_layout(*pair).to("ocl") for pair in ((a, CSR), (b, CSC), (c, CSR)))
    for got, want in (x @ y, a @ b), (torch.addmm(z, x, y, beta=2, alpha=3), 2 * c + 3 * a @ b):
        assert got.layout == CSR
        assert_valid(got.cpu())
        assert_matches(got.to_dense(), want)


def test_products_that_stay_sparse():
    a, b = repeating(5, (9, 7)), random(7, 3)
    agree(lambda a, b: (torch.hspmm(a, b), torch.smm(a, b)), a, b)
    agree(lambda *operands: torch.sspaddmm(*operands, beta=2, alpha=3), sparse(9, 3), a, b)


@pytest.mark.filterwarnings("ignore:torch.triangular_solve")
@pytest.mark.parametrize("upper, transpose, unit", [(1, 0, 0), (0, 0, 1), (1, 1, 0)])
def test_triangular_solve(upper, transpose, unit, monkeypatch):
    monkeypatch.setattr(sparse_matmul, "_PANEL", 4)
    a, b = holed(10, 10) / 3 + 2 * torch.eye(10), random(10, 3)
    flags = bool(upper), bool(transpose), bool(unit)
    got = torch.triangular_solve(b.to("ocl"), a.to_sparse_csr().to("ocl"), *flags).solution
    assert_matches(got, torch.triangular_solve(b, a, *flags).solution)


@pytest.mark.parametrize(
    "starts, columns, kind, text",
    [
        ([0, 1, 2], [0, 7], RuntimeError, "7"),
        ([0, 1, 2], [-1, 0], RuntimeError, "-1"),
        ([0, 9, 2], [0, 1], RuntimeError, "out of order"),
        ([0, 1, 1], [0, 1], RuntimeError, "out of order"),
        ([0, 2], [0, 1], RuntimeError, "do not fit"),
    ],
)
def test_bad_indices_are_reported(starts, columns, kind, text):
    x = torch.sparse_csr_tensor(starts, columns, [1.0, 2.0], (2, 3), check_invariants=False)
    raises_by_now(kind, text, lambda: x.to("ocl") @ torch.ones(3, 2, device="ocl"))


def test_a_row_out_of_range_is_reported():
    x = torch.sparse_coo_tensor([[0, 2], [0, 0]], [1.0, 2.0], (2, 3), check_invariants=False)
    raises_by_now(RuntimeError, "row indices", lambda: x.to("ocl") @ torch.ones(3, 2, device="ocl"))


@pytest.mark.parametrize("layout", [COO, CSR], ids=str)
def test_a_graph_network_trains(layout):
    def train(edges, features, labels, *weights):
        weights = [weight.requires_grad_() for weight in weights]
        steps = torch.optim.SGD(weights, 0.1)
        for _ in range(3):
            steps.zero_grad()
            hidden = torch.spmm(edges, features @ weights[0]).relu()
            torch.nn.functional.cross_entropy(edges @ (hidden @ weights[1]), labels).backward()
            steps.step()
        return weights

    edges = sparse(40, 40, layout=layout, share=0.1)
    agree(train, edges, random(40, 9), torch.randint(3, (40,)), random(9, 5), random(5, 3))


@pytest.mark.once
def test_float64_without_fp64_takes_the_counted_fallback():
    code = """
        a = torch.sparse_coo_tensor([[1, 0, 1], [0, 1, 0]], [1.0, 2.0, 3.0], (2, 2)).double()
        x, y = a.to("ocl"), torch.eye(2).double().to("ocl")
        out = torch.empty(0, dtype=torch.float64, device="ocl")
        hybrid = torch.empty(0, dtype=torch.float64, device="ocl", layout=torch.sparse_coo)
        assert torch.mm(x, y, out=out) is out and torch.hspmm(x, y, out=hybrid) is hybrid
        for got in x.coalesce(), x.to_sparse_csr() @ y, out, hybrid:
            assert got.is_ocl and got.cpu().to_dense().equal(a.to_dense())
        grads = []
        for b in y.clone().requires_grad_(), y.cpu().requires_grad_():
            torch.sparse.mm(a.to_sparse_csr().to(b), b, "amax").sum().backward()
            grads.append(b.grad.tolist())
        assert grads[0] == grads[1]
        print({"aten::_coalesce", "aten::mm.out"} <= torch.ocl.fallback_counts().keys())
    """
    assert run_code(code, TORCH_OCL_DISABLE="fp64", TORCH_OCL_FALLBACK="allow") == "True\n"
