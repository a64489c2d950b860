"""torchvision's JPEG codec, asked for the device."""

import pytest
import torch
import torchvision

from torch_ocl import shim

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
IMAGE = torch.arange(3 * 16 * 24).remainder(251).to(torch.uint8).view(3, 16, 24)


@pytest.fixture
def io(allow_fallback):
    return torchvision.io


@pytest.fixture(params=["ocl", "cuda"])
def name(request):
    if request.param == "cuda":
        shim.enable()
    yield request.param
    shim.disable()


def test_decoding(io, name):
    data = io.encode_jpeg(IMAGE)
    got = io.decode_jpeg(data, device=name)
    assert got.is_ocl and got.cpu().equal(io.decode_jpeg(data))
    gray = io.decode_jpeg([data, data], "gray", torch.device(name))
    assert [x.is_ocl and x.cpu().equal(io.decode_jpeg(data, "gray")) for x in gray] == [True] * 2
    assert list(torch.ocl.fallback_counts().values()) == [3]


def test_encoding(io, name):
    [got] = io.encode_jpeg([IMAGE.to(name)], quality=40)
    assert got.is_ocl and got.cpu().equal(io.encode_jpeg(IMAGE, 40))


def test_bad_input_is_named(io, name):
    with pytest.raises(RuntimeError, match="Not a JPEG file"):
        io.decode_jpeg(IMAGE.flatten(), device=name)
    with pytest.raises(ValueError, match="must be a CPU tensor"):
        io.decode_jpeg(io.encode_jpeg(IMAGE).to(name), device=name)
    with pytest.raises(ValueError, match="between 1 and 100"):
        io.encode_jpeg(IMAGE.to(name), 0)


def test_torchscript_still_compiles_them(io):
    data = torch.jit.script(io.encode_jpeg)(IMAGE)
    assert torch.jit.script(io.decode_jpeg)(data).equal(io.decode_jpeg(io.encode_jpeg(IMAGE)))
