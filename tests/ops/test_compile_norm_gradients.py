"""What a compiled batch norm's gradient reads, and that it still matches the CPU's eager one."""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled
from helpers import check, random
from torch._inductor.utils import run_and_get_code

from torch_ocl._compiler import axes, norm_gradients, versions
from torch_ocl._compiler.launch import Launcher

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


def large_tensors(block, shape, layout):
    """Checks a block, and counts the images that each generated kernel of its gradient is given."""
    x, channels, counts = random(*shape).to(memory_format=layout), shape[1], []
    call = Launcher.__call__

    def counting(launcher, *arguments):
        count = sum(torch.is_tensor(a) and a.numel() >= x.numel() for a in arguments)
        if count and torch._C._current_graph_task_id() >= 0:
            counts.append(count)
        call(launcher, *arguments)

    with mock.patch.object(Launcher, "__call__", counting):
        check(compiled(block), x, random(channels, channels, 1, 1), random(channels), grad=True)
    return counts


@pytest.mark.sample(2)
@pytest.mark.parametrize("layout", [LAST, torch.contiguous_format], ids=str)
@pytest.mark.parametrize("block", [plain, smooth])
def test_an_activations_slope_comes_from_the_norms_input(block, layout):
    counts = large_tensors(block, (8, 16, 16, 16), layout)
    if is_gpu():  # the gradient and the input, and perhaps a place for the result
        assert counts in ([2, 2], [2, 3])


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
    counts = large_tensors(residual, shape, layout)
    if is_gpu() and rides and versions.CAN_REINDEX:
        sums, result, _ = counts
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
        large_tensors(plain, (2, 16, 8, 8), LAST)
    assert seen
