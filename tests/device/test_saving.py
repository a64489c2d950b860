"""Checkpoints, and tensors that go to other processes."""

import copy
import pickle
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from helpers import python

DENSE = torch.tensor([[0, 1.0, 0, 0], [2, 0, 0, 3]])
LAYOUTS = {
    "coo": torch.Tensor.to_sparse,
    "csr": torch.Tensor.to_sparse_csr,
    "bsc": lambda x: x.to_sparse_bsc((1, 2)),
}
PLACES = [(None, "ocl"), ("cpu", "cpu"), (lambda data, _: data, "cpu"), (lambda *_: None, "ocl")]


class Moved:
    """Is saved as PyTorch saves a sparse tensor of a device that it does not know."""

    def __init__(self, tensor):
        self.arguments = tensor.cpu(), tensor.dtype, str(tensor.device), False

    def __reduce__(self):
        return torch._utils._rebuild_device_tensor_from_cpu_tensor, self.arguments


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", [torch.clone, Moved])
def test_a_sparse_tensor_keeps_its_entries(form, layout, zipped, tmp_path):
    x = LAYOUTS[layout](DENSE).to("ocl")
    torch.save(form(x), tmp_path / "x", _use_new_zipfile_serialization=zipped)
    for place, device in PLACES:
        back = torch.load(tmp_path / "x", place)
        assert (back.device.type, back.layout) == (device, x.layout)
        assert back.cpu().to_dense().equal(DENSE)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_checkpoint_opens_without_this_package(tmp_path):
    devices = [torch.device("ocl"), torch.device("ocl:0"), torch.device("cuda:1")]
    torch.save([DENSE.to_sparse().to("ocl"), devices], tmp_path / "x")
    assert torch.load(tmp_path / "x")[1] == copy.deepcopy(devices) == devices
    code = "import sys, torch; print(torch.load(sys.argv[1], lambda data, _: data)[0].sum())"
    assert python("-c", code, tmp_path / "x", TORCH_OCL_AUTOLOAD=0).stdout == "tensor(6.)\n"


def test_memory_is_not_shared():
    model = torch.nn.Linear(2, 2).to("ocl")
    assert not model.weight.is_shared() and torch.ones(1).share_memory_().is_shared()
    for share in (model.share_memory, model.weight.untyped_storage().share_memory_):
        with pytest.raises(RuntimeError, match="cannot share"):
            share()


@pytest.mark.filterwarnings("ignore:.*as a copy")
def test_a_step_that_the_sender_would_not_see_is_refused():
    arrived = pickle.loads(ForkingPickler.dumps(torch.nn.Linear(2, 2).to("ocl")))
    torch.optim.SGD(copy.deepcopy(arrived).parameters()).step()
    with pytest.raises(RuntimeError, match="would never see this step"):
        torch.optim.SGD(arrived.parameters()).step()
