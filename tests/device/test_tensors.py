import copy
import io
import pickle
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from expecttest import assert_expected_inline
from helpers import run_code
from torch import nn


def test_printing():
    x = torch.tensor([[1.5, -2, torch.nan], [0, 1e-2, torch.inf]], device="ocl")
    assert_expected_inline(
        f"{x}\n{x[0, :2].long()}",
        """\
tensor([[ 1.5000, -2.0000,     nan],
        [ 0.0000,  0.0100,     inf]], device='ocl:0')
tensor([ 1, -2], device='ocl:0')""",
    )
    assert "..." in str(torch.zeros(2000, device="ocl"))


@pytest.mark.parametrize("location", [None, "cpu", "ocl:0"])
def test_save_and_load_keep_shared_storage(location):
    base, file = torch.arange(30.0).view(6, 5).to("ocl"), io.BytesIO()
    torch.save([base, base[2:, 1]], file)
    whole, part = torch.load(io.BytesIO(file.getvalue()), map_location=location)
    assert whole.device == torch.device(location or "ocl:0")
    assert whole.cpu().equal(base.cpu())
    part.zero_()
    assert whole[:, 1].tolist() == [1, 6, 0, 0, 0, 0]


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), torch._lazy_clone]
)
def test_copies_are_independent(duplicate):
    x = torch.arange(4.0, device="ocl")
    twin = duplicate(x).neg_()
    assert twin.device == x.device
    assert (x.tolist(), twin.tolist()) == ([0, 1, 2, 3], [0, -1, -2, -3])
    assert x.mul_(2).tolist() == [0, 2, 4, 6]  # a lazy clone's last reader takes the memory over
    assert twin.tolist() == [0, -1, -2, -3]


def test_tied_weights_stay_tied():
    net = nn.Sequential(nn.Embedding(7, 4), nn.Linear(4, 7, bias=False))
    weight = net[1].weight = net[0].weight
    for device in ("ocl:0", "cpu"):
        net.to(device)
        assert net[0].weight is net[1].weight is weight
        assert weight.device == torch.device(device)


def test_device_methods():
    assert torch.ones(1).ocl().is_ocl
    assert nn.Linear(1, 1).ocl().weight.is_ocl


def test_a_tensor_whose_storage_is_gone_is_refused():
    x = torch.ones(4, device="ocl")
    x.untyped_storage().resize_(0)
    for use in (torch.neg, torch.sum, torch.Tensor.cpu):
        with pytest.raises(RuntimeError):
            use(x)


def test_swapping_bytes():
    x = torch.tensor([1, 2], dtype=torch.int16, device="ocl")
    x.untyped_storage().byteswap(torch.int16)
    assert x.tolist() == [256, 512]


def test_dlpack_shares_memory_and_copies_on_request():
    x = torch.zeros(4, device="ocl")
    torch.from_dlpack(x[1::2]).fill_(3)
    assert x.tolist() == [0, 3, 0, 3]
    if torch.__version__ >= "2.13":
        assert torch.from_dlpack(x, device="cpu").equal(x.cpu())


def test_a_tensor_for_another_process_is_copied_with_a_warning():
    x = torch.arange(6, device="ocl")[2::2]
    with pytest.warns(UserWarning, match="as a copy"):
        arrived = pickle.loads(ForkingPickler.dumps(x))
    assert arrived.device == x.device and arrived.tolist() == [2, 4]


def test_a_nested_tensor_does_not_end_the_process():
    x = torch.ones(2, 3, device="ocl", requires_grad=True)
    torch.nested.as_nested_tensor([x, x[:1]]).to_padded_tensor(0).sum().backward()
    assert x.grad.tolist() == [[2, 2, 2], [1, 1, 1]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.complex64])
@pytest.mark.parametrize("shape", [(), (3, 4), (2000,), (7, 8, 9, 2), (40, 1, 50), (0, 3)])
def test_a_tensor_prints_as_on_the_cpu(shape, dtype):
    x = (torch.randn(shape) * 99).to(dtype).conj().transpose(0, -1)
    text = torch._tensor_str._tensor_str
    assert text(x.to("ocl"), 7) == text(x, 7)


def test_printing_compiles_at_most_one_program():
    code = """
        for size in (3, 90):
            str(torch.rand(size, size).half().to("ocl"))
        print(len(torch_ocl._C.used_sources()))
    """
    assert run_code(code) == "1\n"
