import copy
import io

import pytest
import torch
from helpers import random
from sparse_helpers import (
    BSC,
    BSR,
    COO,
    CSC,
    CSR,
    agree,
    assert_same,
    each_layout,
    holed,
    in_layout,
    quiet,
    raises_by_now,
    repeating,
    sparse,
)
from torch import nn

pytestmark = quiet


@each_layout
def test_conversions(layout):
    x = holed(6, 12)
    agree(lambda x: in_layout(x, layout), x, grad=True)
    agree(torch.Tensor.to_dense, in_layout(x, layout), grad=True)
    agree(lambda x: in_layout(x, layout), torch.zeros(6, 12))
    for target in (COO, BSR, BSC) if layout in (BSR, BSC) else (COO, CSR, CSC, BSR, BSC):
        agree(lambda x, target=target: in_layout(x, target), in_layout(x, layout))


@pytest.mark.parametrize("layout", [CSR, CSC, BSR, BSC], ids=str)
def test_batches_and_dense_dimensions(layout):
    x = holed(4, 6)[:, :, None] * random(2, 3, 1, 1, 2)
    block = (2, 3) if layout in (BSR, BSC) else None

    def convert(x):
        x = x.to_sparse(layout=layout, blocksize=block, dense_dim=1)
        return x, x.to_sparse_coo(), x.to_dense(), x[1]

    agree(convert, x)
    agree(lambda x: x.to_sparse_bsr((2, 2)), x[0, 0].to_sparse_csr(1))


@each_layout
def test_moving_copying_and_saving(layout):
    x = sparse(6, 12, layout=layout)
    moved, file = x.to("ocl"), io.BytesIO()
    torch.save(moved, file)
    for got in moved, copy.deepcopy(moved), torch.load(io.BytesIO(file.getvalue())):
        assert_same(got, x)
    assert torch.load(io.BytesIO(file.getvalue()), "cpu").to_dense().equal(x.to_dense())
    assert "device='ocl:0'" in repr(moved)
    agree(lambda x: (x.t(), x.half(), torch.zeros_like(x), x.clone().zero_()), x)


@each_layout
def test_stays_on_its_device(layout, second_device):
    x = sparse(6, 12, layout=layout)
    moved = x.to(second_device)
    for got in moved, moved.clone(), x.to("ocl:0").to(second_device), -moved, moved + moved:
        assert got.device == got.to_dense().device == torch.device(second_device)
    assert torch.zeros(2, 2, layout=COO, device=second_device).device == moved.device
    assert (moved @ torch.eye(12).to(second_device)).cpu().equal(x.to_dense())
    with pytest.raises(RuntimeError, match="same device"):
        moved @ torch.eye(12).to("ocl:0")


@pytest.mark.parametrize("layout", [COO, CSR], ids=str)
@pytest.mark.parametrize("product", [torch.mm, torch.sparse.mm], ids=["dense", "sparse"])
def test_a_module_moves_its_sparse_members_in_place(layout, product):
    net, x = nn.Module(), random(3, 2)
    net.register_buffer("pairs", torch.eye(3, dtype=torch.bool).to_sparse())
    net.weight = weight = nn.Parameter(sparse(3, 3, layout=layout, share=0.7))
    want = {name: tensor.clone() for name, tensor in net.state_dict().items()}
    for name, got in net.to("ocl").to("ocl").state_dict().items():
        assert_same(got, want[name])
    net.load_state_dict(want)
    loss = product(weight, x.to("ocl")).sum()
    loss.backward()
    grad = weight.grad.to_dense().cpu()
    assert net.half().weight is weight and weight.values().dtype == torch.half
    assert net.cpu().weight is weight and weight.values().is_cpu
    assert weight.detach().to_dense().equal(want["weight"].to_dense().half())
    assert weight.requires_grad and weight.grad.to_dense().equal(grad.half())


@pytest.mark.parametrize("dtype", [torch.float32, torch.long, torch.bool, torch.complex64], ids=str)
def test_coalesce(dtype):
    agree(torch.Tensor.coalesce, repeating(900, (3, 4), dtype=dtype))
    agree(torch.Tensor.coalesce, repeating(20, (5,), (2, 0), dtype))


def test_coalescing_rounds_once():
    ones = torch.ones(5000, 70, dtype=torch.bfloat16)
    x = torch.sparse_coo_tensor(torch.zeros(1, 5000), ones, (2, 70)).to("ocl")
    assert x.coalesce().values().cpu().equal(ones[:1] * 5000)


def test_indexing_and_joining():
    x, index = repeating(40, (5, 6), (3,)), torch.tensor([2, 0, 2, 1])
    agree(lambda x, i: [x.index_select(d, i - int(d < 2)) for d in range(3)], x, index)
    agree(lambda x: (x[1], x.narrow_copy(1, 2, 3), x.permute(1, 0, 2), x.unsqueeze(1)), x)
    agree(lambda x: (torch.cat([x, x], 1), torch.cat([x, x], 2), torch.stack([x, x])), x)
    with pytest.raises(IndexError, match="index contains 5 that is out of range"):
        x.to("ocl").index_select(0, torch.tensor([5], device="ocl"))


def test_masks():
    x, mask = repeating(30, (5, 6), (2,)), repeating(20, (5, 6), (2,))
    agree(lambda x, mask: (x.sparse_mask(mask), x.to_dense().sparse_mask(mask)), x, mask)
    agree(
        lambda x, mask: [x._sparse_mask_projection(mask, flag) for flag in (False, True)], x, mask
    )
    agree(torch.Tensor.sparse_mask, random(6, 6), sparse(6, 6, layout=CSR))
    agree(lambda i, v: torch.sparse_coo_tensor(i, v, x.shape), x._indices(), x._values(), grad=True)


def test_diagonals():
    offsets = torch.tensor([0, -2, 3, 5])
    for layout in COO, CSC:
        agree(
            lambda *a, layout=layout: torch.sparse.spdiags(*a, (4, 6), layout),
            random(4, 5),
            offsets,
        )
    # The CPU writes out of bounds for a diagonal that lies outside the matrix.
    x = torch.sparse.spdiags(torch.ones(2, 2).to("ocl"), torch.tensor([9, 0]).to("ocl"), (2, 2))
    assert x.to_dense().tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "starts, columns, text",
    [
        ([1, 1, 2], [0, 1], r"crow_indices\[..., 0\] == 0"),
        ([0, 1, 3], [0, 1], "== nnz"),
        ([0, 3, 2], [0, 1], r"0 <= crow_indices\[..., 1:\]"),
        ([0, 1, 2], [0, 2], "0 <= col_indices < ncols"),
        ([0, 2, 2], [1, 1], "sorted and distinct"),
    ],
)
def test_invariants_are_checked_on_request(starts, columns, text):
    with pytest.raises(RuntimeError, match=text):
        torch.sparse_csr_tensor(
            starts, columns, [1.0, 2.0], (2, 2), device="ocl", check_invariants=True
        )


def test_results_keep_the_invariants():
    x, y = sparse(9, 9, layout=CSR), sparse(9, 9, layout=CSR)
    torch.full((1,), 7, device="ocl")  # for the next small tensor to reuse
    with torch.sparse.check_sparse_tensor_invariants():
        agree(lambda x, y: (x * y, x.relu(), x.to_sparse_bsr((3, 3))), x, y)


def test_an_index_out_of_range_is_reported():
    x = torch.sparse_coo_tensor([[0, 1], [5, 0]], [1.0, 2.0], (2, 5), check_invariants=False)
    for function in torch.Tensor.coalesce, torch.Tensor.to_dense:
        raises_by_now(RuntimeError, "5", lambda function=function: function(x.to("ocl")))


@each_layout
def test_what_pytorch_lacks_is_refused_by_name(layout):
    with pytest.raises(NotImplementedError, match=r"aten::.* on sparse .* with \.to_dense\(\)"):
        sparse(6, 6, layout=layout).to("ocl").flip(0)


@pytest.mark.parametrize("key", ["Sparse", "SparseCsr"])
def test_every_overload_of_the_cpu_is_served(key):
    registered = torch._C._dispatch_get_registrations_for_dispatch_key
    lacking = set(registered(f"{key}CPU")) - set(registered(f"{key}PrivateUse1"))
    assert {name for name in lacking if name.startswith("aten::")} == {
        "aten::is_pinned",  # these two are for the host's tensors
        "aten::_pin_memory",
    }


@pytest.mark.parametrize(
    "optimizer, options",
    [
        (torch.optim.SparseAdam, {}),
        (torch.optim.SGD, {}),
        (torch.optim.SGD, {"momentum": 0.9}),
        (torch.optim.Adagrad, {}),
    ],
)
def test_training_with_sparse_gradients(optimizer, options):
    def train(words, bags, tokens, shares):
        words, bags = words.requires_grad_(), bags.requires_grad_()
        steps = optimizer([words, bags], lr=0.1, **options)
        for batch in tokens:
            steps.zero_grad()
            for part in batch:  # the gradients accumulate
                one = nn.functional.embedding(part, words, padding_idx=1, sparse=True).sum(1)
                two = nn.functional.embedding_bag(part, bags, sparse=True)
                three = nn.functional.embedding_bag(
                    part, bags, mode="sum", sparse=True, per_sample_weights=shares
                )
                (one * two + three).sin().sum().backward()
            steps.step()
        return words, bags, words.grad, bags.grad

    agree(train, random(30, 4), random(30, 4), torch.randint(30, (2, 2, 3, 5)), random(3, 5))
