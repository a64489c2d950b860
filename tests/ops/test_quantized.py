import copy
import io

import pytest
import torch
import torch.nn.functional as F
from helpers import in_both_formats, message_of, random, run_code, to_device

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")
SCALES, ZEROS = torch.tensor([0.1, 0.25, 0.013]), torch.tensor([0, 3, 9])


def assert_same(got, want):
    assert got.is_ocl and (got.dtype, got.qscheme()) == (want.dtype, want.qscheme())
    assert got.int_repr().cpu().equal(want.int_repr())
    assert got.dequantize().cpu().equal(want.dequantize())


def check_same(function, *arguments):
    assert_same(function(*map(to_device, arguments)), function(*arguments))


def per_tensor(x):
    return torch.quantize_per_tensor(x, 0.05, 100, torch.quint8)


def per_channel(x):
    return torch.quantize_per_channel(x, SCALES.to(x.device), ZEROS.to(x.device), 1, torch.qint8)


@pytest.mark.parametrize("dtype", [torch.quint8, torch.qint8, torch.qint32], ids=str)
def test_per_tensor(dtype):
    ties = torch.arange(-600, 600) / 8
    for x in (random(2, 3, 5, 7) * 9, random(9, 30).T[::2], ties, random(0), random()):
        for scale, zero in ((0.25, 1), (0.013, 10)):
            check_same(lambda x, s=scale, z=zero: torch.quantize_per_tensor(x, s, z, dtype), x)


@pytest.mark.parametrize("dtype", [torch.quint8, torch.qint8, torch.qint32], ids=str)
def test_saturation(dtype):
    """The CPU overflows when it takes the zero point from the lowest qint32."""
    x, limits = torch.tensor([torch.inf, -torch.inf, 1e20, -1e20], device="ocl"), torch.iinfo(dtype)
    q, levels = torch.quantize_per_tensor(x, 0.25, 1, dtype), [limits.max, limits.min] * 2
    assert q.int_repr().tolist() == levels
    assert q.dequantize().cpu().equal((torch.tensor(levels) - 1) / 4)


@pytest.mark.parametrize("zeros", [ZEROS, ZEROS + 0.25])
@pytest.mark.parametrize("axis", [0, 1, 3])
def test_per_channel(axis, zeros):
    x = random(3, 3, 17, 3)
    for given in [x] if axis > 1 else in_both_formats(x):  # as the CPU allows
        check_same(
            lambda *t: torch.quantize_per_channel(*t, axis, torch.quint8), given, SCALES, zeros
        )


@pytest.mark.parametrize(
    "function",
    [
        lambda x, s, z: torch.quantize_per_tensor(x, s[0], z[1], torch.qint8),
        lambda x, s, z: torch.quantize_per_tensor(list(x), s, z, torch.qint8)[2],
        lambda x, s, z: torch.quantize_per_tensor_dynamic(x, torch.quint8, True),
        lambda x, s, z: torch._make_per_tensor_quantized_tensor((x * 9).char(), 0.5, 3),
        lambda x, s, z: torch._make_per_channel_quantized_tensor((x * 9).char(), s, z, 0),
    ],
)
def test_the_other_ways_to_make_one(function):
    check_same(function, random(3, 40), SCALES, ZEROS)


@pytest.mark.parametrize(
    "function",
    [
        lambda q: q.transpose(1, 3).flatten(1).unsqueeze(0)[..., 3:],
        lambda q: q.flip(2).clone(),
        lambda q: q.index_select(1, torch.tensor([2, 0], device=q.device)),
        lambda q: q.fill_(0.73),
        lambda q: q.masked_fill_(q.dequantize() > 0, -0.4),
        lambda q: q.copy_(q.dequantize() * 2),
        lambda q: q.max(1).values,
        lambda q: q.relu(),
        lambda q: F.max_pool2d(q, 2),
    ],
)
def test_operators(function):
    check_same(lambda x: function(per_tensor(x)), random(2, 3, 4, 6))


@pytest.mark.parametrize("quantize", [per_tensor, per_channel])
def test_moving_copying_saving_and_printing(quantize):
    want = quantize(random(2, 3, 4))
    q, file = want.to("ocl"), io.BytesIO()
    assert_same(q, want)
    assert q.cpu().equal(want)
    assert_same(copy.deepcopy(q), want)
    assert_same(q[1], want[1])
    assert "quantization_scheme" in str(q)
    torch.save(q, file)
    assert_same(torch.load(io.BytesIO(file.getvalue())), want)
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu").equal(want)


@pytest.mark.slow
def test_on_a_device_without_float64():
    code = """
        x, zeros = torch.tensor([[0.3, 9], [-1, 2.6]]).to("ocl"), torch.tensor([0, 1]).to("ocl")
        q = torch.quantize_per_channel(x, zeros + 0.5, zeros, 0, torch.qint8)
        print(q.dequantize().tolist())
    """
    assert run_code(code, TORCH_OCL_DISABLE="fp64") == "[[0.5, 9.0], [-1.5, 3.0]]\n"


@pytest.mark.parametrize(
    "function, cause",
    [
        (lambda x: torch.quantize_per_tensor(x, 0.1, 300, torch.quint8), "zero_point 300"),
        (lambda x: torch.quantize_per_tensor(x.half(), 0.1, 0, torch.quint8), "Float"),
        (lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.quint4x2), "not of quint4x2"),
        (
            lambda x: torch.quantize_per_channel(x, x[0], -x[0].long(), 1, torch.quint8),
            "zero_point",
        ),
        (lambda x: per_tensor(x).sigmoid(), "Call dequantize() first"),
        (lambda x: per_channel(x).flip(0), "quantized per tensor"),
    ],
)
def test_what_cannot_be_done_is_explained(function, cause):
    assert cause in message_of(RuntimeError, function, torch.ones(2, 3, device="ocl"))
