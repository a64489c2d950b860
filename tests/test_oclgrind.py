"""Races and stray accesses that a CPU driver would hide, under a simulator that reports them."""

import glob

import pytest
from helpers import python

PRELUDE = """
import torch, torch_ocl, torch.nn.functional as F

def both_ways(function, *shapes):
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    results = []
    for moved in ([t.to("ocl") for t in inputs], inputs):
        out = function(*moved)
        results.append([out.cpu(), *torch.autograd.grad(out.square().sum(), inputs)])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-2)
"""
LAYERS = """
both_ways(lambda x, y: (x.t().contiguous() + y).sum(0) * x.sum(), (67, 65), (67,))
both_ways(F.linear, (19, 21), (37, 21), (37,))
both_ways(F.linear, (2, 131), (35, 131))
both_ways(lambda x, w: F.max_pool2d(F.conv2d(x, w, padding=1), 3, 2), (1, 3, 7, 9), (5, 3, 3, 3))
both_ways(lambda x, w: F.avg_pool2d(F.conv2d(x, w, padding=1, groups=5), 2), (1, 5, 7, 9), (5, 1, 3, 3))
both_ways(lambda x, w: F.layer_norm(x, (70,), w).softmax(1), (3, 70), (70,))
both_ways(lambda x: F.cross_entropy(x.index_select(0, x[0, :3].argmax().expand(3)), x.argmax(1)), (3, 70))
both_ways(lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True), *[(1, 1, 37, 6)] * 3)
both_ways(F.scaled_dot_product_attention, (1, 1, 1, 6), *[(1, 1, 261, 6)] * 2)
torch_ocl._C.set_tuning({f"conv3x3 {p} channels<=32 tiles<=64": "winograd" for p in "yxw"})
both_ways(F.conv2d, (1, 8, 5, 7), (9, 8, 3, 3))
tensors = [torch.rand(n, device="ocl") for n in (3, 1030)]
torch._foreach_mul_(tensors, 2)
assert (tensors[1] < torch._foreach_norm(tensors)[0]).nonzero().numel()
"""
ALGORITHMS = """
places = torch.randint(3, (1100,))
both_ways(lambda x: x.sort().values.cumsum(1).cummax(0).values.topk(9).values / 99, (2, 1100))
both_ways(lambda x: x[places.to(x.device).view(2, -1)].sum(0).flip(0) + x.detach().histc(5), (3, 5))
both_ways(lambda x: F.pad(F.interpolate(x, (5, 9), mode="bicubic"), (2, 1, 0, 3), "reflect"), (1, 5, 7, 3))
both_ways(lambda x, grid: F.grid_sample(x, grid, align_corners=True), (1, 2, 3, 4), (1, 3, 3, 2))
both_ways(lambda x: F.max_pool3d(x, 2, 1, 1), (1, 3, 3, 3))
both_ways(lambda x: F.ctc_loss(x.log_softmax(2), places[:2] + 1, [5], [2]), (5, 1, 4))
both_ways(lambda x: torch.fft.rfft(x).abs(), (17,))
both_ways(lambda a: torch.linalg.solve(torch.linalg.cholesky(a @ a.T), a), (5, 40))
both_ways(torch.linalg.svdvals, (7, 5))
torch.linalg.ldl_factor(torch.randn(6, 6, device="ocl"))
"""


@pytest.mark.parametrize("schedule", ["gpu", "cpu"])
@pytest.mark.parametrize("program", [LAYERS, ALGORITHMS], ids=["layers", "algorithms"])
def test_no_race_and_no_stray_access(tmp_path, schedule, program):
    drivers = glob.glob("/usr/lib*/**/liboclgrind-rt-icd.so") + glob.glob(
        "/usr/lib/*/*/liboclgrind-rt-icd.so"
    )
    if not drivers:
        pytest.skip("needs Oclgrind")
    (tmp_path / "oclgrind.icd").write_text(drivers[0])
    done = python(
        *("-c", PRELUDE + program + "print(torch.ocl.get_device_name())"),
        OCL_ICD_VENDORS=tmp_path,
        OCL_ICD_FILENAMES=None,
        OCLGRIND_DATA_RACES=1,
        TORCH_OCL_ALLOCATOR="exact",
        TORCH_OCL_CACHE_DIR=tmp_path,
        TORCH_OCL_SCHEDULE=schedule,
    )
    assert done.stdout == "Oclgrind Simulator\n"
    assert "Kernel:" not in done.stderr, done.stderr[:3000]  # it exits with 0 whatever it finds
