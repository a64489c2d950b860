"""Random sparse tensors, and comparing functions of them with the CPU's."""

import pytest
import torch
from helpers import assert_matches, inexact, random
from torch.utils._pytree import tree_leaves, tree_map_only

COO, CSR, CSC = torch.sparse_coo, torch.sparse_csr, torch.sparse_csc
BSR, BSC = torch.sparse_bsr, torch.sparse_bsc
LAYOUTS = [COO, CSR, CSC, BSR, BSC]
each_layout = pytest.mark.parametrize("layout", LAYOUTS, ids=str)
quiet = pytest.mark.filterwarnings("ignore:Sparse")


def in_layout(x, layout, block=(2, 3)):
    return x.to_sparse(layout=layout, blocksize=block if layout in (BSR, BSC) else None)


def holed(*shape, dtype=torch.float32, share=0.3):
    return random(*shape, dtype=dtype) * (torch.rand(shape) < share)


def sparse(*shape, layout=COO, dtype=torch.float32, share=0.3):
    return in_layout(holed(*shape, dtype=dtype, share=share), layout)


def repeating(count, sizes, dense=(), dtype=torch.float32):
    """A COO tensor that is not coalesced."""
    indices = torch.stack([torch.randint(size, (count,)) for size in sizes])
    return torch.sparse_coo_tensor(indices, random(count, *dense, dtype=dtype), (*sizes, *dense))


def assert_valid(x):
    if x.is_sparse:
        torch._validate_sparse_coo_tensor_args(x._indices(), x._values(), x.shape, x.is_coalesced())
    elif x.layout != torch.strided:
        torch._validate_sparse_compressed_tensor_args(*indices_of(x), x.values(), x.shape, x.layout)


def indices_of(x):
    if x.is_sparse:
        return [x.coalesce().indices()]
    by_rows = x.layout in (CSR, BSR)
    return [x.crow_indices(), x.col_indices()] if by_rows else [x.ccol_indices(), x.row_indices()]


def assert_same(got, want):
    """The layout, the entries that are stored, and their values."""
    assert (got.layout, got.shape) == (want.layout, want.shape)
    got, want = got.detach(), want.detach()
    if want.layout == torch.strided:
        return assert_matches(got, want)
    assert got.device.type == "ocl"
    assert_valid(got := got.cpu())
    assert [i.tolist() for i in indices_of(got)] == [i.tolist() for i in indices_of(want)]
    got, want = ((x.coalesce() if x.is_sparse else x).values() for x in (got, want))
    return assert_matches(got.to("ocl"), want)


def agree(function, *arguments, grad=False):
    def run(device):
        given = tree_map_only(torch.Tensor, lambda t: t.detach().to(device, copy=True), arguments)
        inputs = [t.requires_grad_() for t in tree_leaves(given) if grad and inexact(t)]
        results = tree_leaves(function(*given))
        if not grad:
            return results
        first = results[0].to_dense()
        weights = torch.arange(first.numel()).sin().view(first.shape).to(first)
        return [*results, *torch.autograd.grad(first, inputs, weights)]

    for got, want in zip(run("ocl"), run("cpu"), strict=True):
        assert_same(got, want)


def raises_by_now(kind, text, function):
    """A kernel's finding is raised at the next synchronisation."""
    with pytest.raises(kind, match=text):
        function()
        torch.ocl.synchronize()
