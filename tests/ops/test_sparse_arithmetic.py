import pytest
import torch
from helpers import assert_matches, random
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
    repeating,
    sparse,
)

pytestmark = quiet


@each_layout
def test_pointwise(layout):
    x = sparse(6, 6, layout=layout)
    agree(lambda x: (x.abs(), x.relu(), x.clone().tanh_(), x.isnan(), x * 2, x.clone().mul_(3)), x)


def test_pointwise_operators_coalesce_first():
    x = repeating(30, (4, 4))
    agree(lambda x: (x.sin(), x**2, x / 3, x.div(2, rounding_mode="floor"), x.norm()), x)
    agree(torch.relu, x.coalesce(), grad=True)


@each_layout
@pytest.mark.parametrize("batch", [(), (2,)])
def test_add(layout, batch):
    a, b = (holed(6, 12) * random(*batch, 1, 1) for _ in "ab")
    x, y = (in_layout(dense, layout).to("ocl") for dense in (a, b))
    assert_matches(a.to("ocl").add_(y, alpha=2), a + 2 * b)
    for total in x.add(y, alpha=2), x.clone().add_(y, alpha=2), torch.add(x, y, alpha=2, out=y):
        assert total.layout == layout
        assert_valid(total.cpu())
        assert_matches(total.to_dense(), a + 2 * b)


def test_add_with_repeats_and_other_dtypes():
    x, y = repeating(9, (4, 5), (2,)), repeating(7, (4, 5), (2,), torch.long)
    agree(lambda x, y: (x + y, x - y, y + y, x + torch.zeros_like(x)), x, y)
    agree(lambda d, x: (d.add(x, alpha=3), d - x, d.half().add_(x)), random(4, 5, 2), x)
    agree(torch.add, x, x * 2, grad=True)
    flags = repeating(9, (2, 2), dtype=torch.bool)
    agree(torch.Tensor.to_dense, flags)
    assert_matches((flags.to("ocl") + flags.to("ocl")).to_dense(), flags.to_dense())


def test_a_batch_with_unequal_counts_is_refused():
    a, b = torch.eye(2).expand(2, 2, 2), torch.stack([torch.eye(2), 1 - torch.eye(2)])
    with pytest.raises(RuntimeError, match="equally many entries"):
        a.to_sparse_csr().to("ocl") + b.to_sparse_csr().to("ocl")


def test_mul():
    x, y = repeating(20, (4, 5), (2,)), repeating(9, (4, 5), (2,))
    agree(torch.mul, x.coalesce(), y.coalesce(), grad=True)
    # Where an operand has repeats, the CPU also stores some zeros.
    agree(lambda x, y: (x * y).to_dense(), x, y)
    agree(lambda x, y: x.mul_(y).to_dense(), x, repeating(9, (4, 5), (1,)))
    agree(lambda x, d: (x * d, d * x, x * d[0, 0], x * torch.tensor(2.0)), x, random(5, 2))
    agree(torch.mul, sparse(5, 6, layout=CSR), sparse(5, 6, layout=CSR))
    with pytest.raises(RuntimeError, match="Can't convert result type"):
        x.long().to("ocl").mul_(0.5)


@pytest.mark.parametrize("dims", [None, (0,), (1, 2), (0, 1), (2,)])
def test_sum(dims):
    agree(lambda x: torch.sparse.sum(x, dims), repeating(30, (4, 5), (3,)), grad=True)


@pytest.mark.parametrize("dims", [(0,), (1,), (0, 1)])
def test_reductions_of_csr(dims):
    def reduce(x):
        return x.sum(dims, keepdim=True), torch._sparse_csr_prod(x, dims, True), x.sum()

    agree(reduce, sparse(7, 5, layout=CSR))


@pytest.mark.parametrize("function", [torch.sparse.softmax, torch.sparse.log_softmax])
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_softmax(function, dim):
    agree(lambda x: function(x, dim), repeating(30, (4, 6), (3,)).coalesce() * 3, grad=True)


@pytest.mark.parametrize("function", [torch.sparse.softmax, torch.sparse.log_softmax])
def test_softmax_counts_dimensions_from_the_end(function):
    """The CPU's gradient is zero for a negative dimension that is dense."""
    x = repeating(30, (4, 6), (3,)).coalesce()
    agree(lambda x: function(x, -1 if x.is_ocl else 2), x, grad=True)


def test_softmax_does_not_overflow():
    agree(lambda x: torch.sparse.softmax(x, 1), sparse(2, 900, share=0.9) + sparse(2, 900) * 200)


@pytest.mark.parametrize("layout", [COO, CSC], ids=str)
def test_operands_that_do_not_fit(layout):
    x = sparse(4, 4, layout=layout).to("ocl")
    with pytest.raises(RuntimeError, match="does not broadcast"):
        torch.ones(4, device="ocl") + x
    with pytest.raises(RuntimeError, match="one sparse layout"):
        x.to_sparse_csr() + x
    with pytest.raises(RuntimeError, match="same device, but add got tensors on cpu and ocl:0"):
        torch.ones(4, 4) + x
    with pytest.raises(RuntimeError, match="same device, but mul got tensors on cpu and ocl:0"):
        x.to_sparse() * x.cpu().to_sparse()
    with pytest.raises(RuntimeError, match=r"number cannot be added|add\(sparse, dense\) is not"):
        x + 1
