"""What a compiled batch norm's gradient reads, and that it still matches the CPU's eager one."""

import math
import re
from ast import literal_eval

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled
from helpers import check, random
from torch._inductor.utils import run_and_get_code

from torch_ocl._compiler import axes, norm_gradients, versions

LAST = torch.channels_last


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    torch.compiler.reset()
    monkeypatch.setattr(norm_gradients, "_LEAST_ELEMENTS", 1000)
    monkeypatch.setattr(axes, "_COLUMNS_FOR_VECTORS", 0)
    with torch.compiler.config.patch(cache_key_tag="at any size"):
        yield


def is_gpu():
    return torch.ocl.get_device_properties().schedule == "gpu"


def norm(x, scale):
    return F.batch_norm(x, None, None, scale, scale.flip(0), training=True)


def plain(x, w, scale):
    return F.conv2d(norm(x, scale).relu(), w)


def smooth(x, w, scale):
    return F.conv2d(F.silu(norm(x, scale)), w)


def residual(x, w, scale):
    y = (norm(F.conv2d(x, w), scale) + x).relu()
    return F.conv2d(y, w, stride=2), F.avg_pool2d(y, 2)


def backward_code(block, shape, layout):
    channels = shape[1]
    x = random(*shape).to(memory_format=layout)
    tensors = x, random(channels, channels, 1, 1), random(channels)
    return run_and_get_code(check, compiled(block), *tensors, grad=True)[1][-1]


def large_buffers(code, count):
    """How many tensors of at least this size each fused kernel is given."""
    sized = re.findall(r"(?:(\w+) = \S*empty_strided\(|assert_size_stride\((\w+), )\((.*?)\)", code)
    large = {a or b for a, b, sizes in sized if math.prod(literal_eval(f"[{sizes}]")) >= count}
    for new, old in re.findall(r"(\w+) = (?:reinterpret_tensor\()?(\w+)", code):
        large |= {new} if old in large else set()
    calls = re.findall(r"^ +fused\w*\((.*)\)$", code, re.M)
    return [n for call in calls if (n := len(large & set(call.split(", "))))]


@pytest.mark.sample(2)
@pytest.mark.parametrize("layout", [LAST, torch.contiguous_format], ids=str)
@pytest.mark.parametrize("block", [plain, smooth])
def test_an_activations_slope_comes_from_the_norms_input(block, layout):
    code = backward_code(block, (8, 16, 16, 16), layout)
    if is_gpu():  # the gradient and the input, and perhaps a place for the result
        assert large_buffers(code, 8 * 16**3) in ([2, 2], [2, 3])


@pytest.mark.sample(2)
@pytest.mark.parametrize(
    "shape, layout, rides",
    [
        ((8, 16, 32, 32), LAST, True),
        ((4, 32, 6, 6), torch.contiguous_format, True),
        ((7, 12, 34, 38), LAST, False),
    ],
    ids=["split", "channels first", "ragged"],
)
def test_the_sums_store_a_residual_gradient(shape, layout, rides):
    code = backward_code(residual, shape, layout)
    if is_gpu() and rides and versions.CAN_REINDEX:
        sums, result, _ = large_buffers(code, math.prod(shape))
        assert sums in (4, 5)  # two gradients, the mask and the norm's input
        assert result in (2, 3)


@pytest.mark.sample(2)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("rows, columns", [(300, 72), (9, 4), (5000, 20)])
def test_columns_are_summed_in_vectors(rows, columns, dtype):
    def totals(x):
        return x.sum(0), *torch.var_mean(x, 0)

    _, [code] = run_and_get_code(check, compiled(totals), random(rows, columns, dtype=dtype))
    if is_gpu():
        assert "lanes=4, reduces='columns'" in code


def test_a_pass_of_the_users_is_kept():
    seen = []
    with torch._inductor.config.patch(joint_custom_post_pass=seen.append):
        backward_code(plain, (2, 16, 8, 8), LAST)
    assert seen
