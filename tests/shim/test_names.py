"""Every way of naming a CUDA device."""

import concurrent.futures
import io
import json
import pickle
import zipfile

import pytest
import torch
import yaml
from helpers import message_of, python
from torch import nn, zeros

from torch_ocl import shim

OCL = torch.device("ocl:0")


@pytest.mark.parametrize(
    "make",
    [
        lambda: zeros(2, device="cuda"),
        lambda: torch.tensor([1.0], device=torch.device("cuda", 0)),
        lambda: torch.ones(2).to("cuda:0", torch.half),
        lambda: torch.ones(2).to(0),
        lambda: torch.ones(2).cuda(non_blocking=True),
        lambda: torch.ones(2).new_zeros(3, device="cuda"),
        lambda: torch.ops.aten.ones([2], device="cuda"),
        lambda: torch.randn(2, device="cuda", generator=torch.Generator("cuda")),
        lambda: torch.UntypedStorage(4).cuda(),
        lambda: nn.Linear(2, 2).cuda(0).weight,
        lambda: nn.Linear(2, 2, device="cuda").weight,
        lambda: nn.Linear(2, 2).type(torch.cuda.HalfTensor).weight,
        lambda: torch.ones(2).type("torch.cuda.LongTensor"),
        lambda: torch.ones(2).type(torch.ones(2).cuda().type()),
        lambda: (
            concurrent.futures.ThreadPoolExecutor().submit(torch.ones, 2, device="cuda").result()
        ),
    ],
)
def test_lands_on_the_device(make):
    assert make().device == OCL


def test_a_second_device(second_device):
    with torch.cuda.device("cuda:1"):
        assert torch.ones(1).cuda().device == torch.ones(1, device="cuda").device
        assert torch.cuda.current_device() == 1
    assert torch.ones(1).cuda(1).device == torch.device("cuda:1") == torch.device(second_device)


def test_legacy_types():
    x = torch.cuda.FloatTensor([[1, 2]])
    assert (x.tolist(), x.dtype, x.device) == ([[1, 2]], torch.float32, OCL)
    assert torch.cuda.LongTensor(2, 3).shape == (2, 3)
    assert isinstance(x, torch.cuda.FloatTensor)
    assert not isinstance(x.cpu(), torch.cuda.FloatTensor)
    assert x.type(torch.FloatTensor).is_cpu


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_default_devices():
    with torch.device("cuda"):
        assert torch.ones(1).device == OCL
    torch.set_default_tensor_type(torch.cuda.FloatTensor)
    moved = torch.ones(1)
    torch.set_default_tensor_type(torch.FloatTensor)
    assert (moved.device, torch.ones(1).device.type) == (OCL, "cpu")


def test_what_a_tensor_reports():
    x = torch.ones(1).cuda()
    assert x.device.type == "cuda" and x.device.type == "ocl" and x.device.type != "cpu"
    assert x.device.type in {"cuda"} and torch.device(x.device.type, 0) == x.device
    texts = str(x.device), f"{x.device}", repr(x.device), x.device.type
    assert texts == ("cuda:0", "cuda:0", "device(type='cuda', index=0)", "cuda")
    assert pickle.dumps(x.device.type).count(b"torch_ocl") == 0
    assert x.is_cuda and not x.cpu().is_cuda
    library = {"__name__": "library", "__file__": "/elsewhere/site-packages/library.py", "x": x}
    assert eval("(x.is_cuda, x.device.type == 'cuda')", library) == (False, True)
    inside = {"__name__": "torch.nn", "x": x}
    assert eval("x.device.type == 'cuda', str(x.device)", inside) == (False, "ocl:0")


def test_every_wheel_names_the_same_build():
    assert (torch.version.cuda, torch.version.hip) == ("12.8", None)
    assert torch.backends.cuda.is_built() and not torch.backends.cudnn.is_available()
    told = eval("torch.version.cuda", {"__name__": "torchvision.extension", "torch": torch})
    shim.disable()
    assert told == torch.version.cuda


def test_disable_restores_everything():
    def state():
        return [
            dict(vars(owner))
            for owner in (torch.cuda, torch.Tensor, torch.device, torch.autocast, torch.version)
        ]

    shim.disable()
    before, early = state(), torch.device("cuda")
    shim.enable(), shim.enable()
    assert "enable the shim sooner" in message_of(RuntimeError, torch.ones, 1, device=early)
    shim.disable()
    assert state() == before
    assert (torch.device("cuda").type, str(OCL)) == ("cuda", "ocl:0")
    assert not torch.cuda.is_available() and not shim.is_enabled()


def test_a_checkpoint_from_cuda(tmp_path):
    saved, path = io.BytesIO(), tmp_path / "cuda:0.pt"
    torch.save({"cuda": torch.arange(3).cuda()}, saved)
    with zipfile.ZipFile(saved) as ours, zipfile.ZipFile(path, "w") as theirs:
        for name in ours.namelist():
            theirs.writestr(name, ours.read(name).replace(b"\5\0\0\0ocl:0", b"\6\0\0\0cuda:0"))
    assert b"cuda:0" in path.read_bytes()
    for location in (None, "cuda", torch.device("cuda"), lambda storage, _: storage.cuda(0)):
        loaded = torch.load(path, location)["cuda"]
        assert (loaded.device, loaded.tolist()) == (OCL, [0, 1, 2])
    assert torch.load(path, {"cuda:0": "cpu"})["cuda"].is_cpu


def test_lazy_modules():
    lazy = nn.LazyLinear(3).cuda()
    assert lazy(torch.ones(2, 5).cuda()).shape == (2, 3)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_torchscript():
    @torch.jit.script
    def scripted(x):
        return x + torch.ones(1, device="cuda"), torch.is_autocast_enabled()

    assert scripted(torch.ones(1).cuda())[0].item() == 2
    layer = torch.jit.script(nn.TransformerEncoderLayer(4, 2, 4).cuda())
    assert layer(torch.ones(3, 1, 4).cuda()).device == OCL


def test_dynamo_traces_it():
    @torch.compile(backend="aot_eager", fullgraph=True)
    def step(x):
        with torch.autocast("cuda"):
            return x.cuda() @ torch.ones(
                2, 2, device="cuda" if torch.cuda.is_available() else "cpu"
            )

    out = step(torch.ones(2, 2))
    assert (out.device, out.dtype, out.tolist()) == (OCL, torch.float16, [[2, 2], [2, 2]])


@pytest.mark.filterwarnings("error:Dynamo does not know")
def test_dynamo_reads_a_devices_type():
    @torch.compile(backend="eager", fullgraph=True)
    def kinds(x):
        return x + 1, x.device.type == "ocl", x.device.type == "cuda", str(x.device), f"{x.device}"

    assert kinds(torch.ones(1).cuda())[1:] == (True, True, "cuda:0", "cuda:0")


def test_child_processes():
    assert python("-c", "import torch; print(torch.ones(1).cuda().device)").stdout == "cuda:0\n"


@pytest.mark.filterwarnings("ignore:.*NCCL")
def test_data_parallel():
    net, x = nn.Linear(3, 2), torch.randn(5, 3)
    want = torch.autograd.grad(net(x).square().sum(), net.weight)[0]
    spread = nn.DataParallel(net).cuda()
    spread(x).square().sum().backward()
    assert len(spread.device_ids) == torch.cuda.device_count()
    torch.testing.assert_close(net.weight.grad.cpu(), want)


def test_a_compiled_module():
    net, x = nn.Linear(3, 2).cuda(), torch.randn(5, 3).cuda()
    assert torch.compile(net)(x).equal(net(x))


def test_a_saved_device_type_is_plain_text():
    kind, file = torch.device("cuda").type, io.BytesIO()
    torch.save({"device": kind}, file)
    copies = [
        torch.load(io.BytesIO(file.getvalue()), weights_only=True)["device"],
        pickle.loads(pickle.dumps(kind)),
        json.loads(json.dumps(kind)),
        yaml.safe_load(yaml.safe_dump(kind)),
        yaml.safe_load(yaml.dump(kind)),
    ]
    assert {(type(copy), copy) for copy in copies} == {(str, "cuda")}
    assert b"torch_ocl" not in pickle.dumps(kind)
