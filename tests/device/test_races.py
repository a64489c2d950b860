"""Shapes that recur are tuned while the program runs."""

import re

from helpers import python

LOOP = """
def loop(done, shape=lambda step: 2048):
    for step in range(4000):
        x = torch.empty(shape(step), 2048, dtype=torch.half, device="ocl")
        F.linear(x, torch.empty(2048, 2048, dtype=torch.half, device="ocl"))
        if done():
            break
        time.sleep(0.002)
"""
FAST = "#define TILE_M 64\n#define TILE_N 128\n"


def test_the_fastest_tile_is_found_kept_and_doubted_again(on_idle_radeon):
    code = f"{LOOP}\nloop(_C.winners); print(*_C.winners().values())"
    assert on_idle_radeon(code, OCL_IDLE_FAST=FAST) == "64x128x32x128\n"
    code = f"""{LOOP}
loop(lambda: True)
[(_, source)] = _C.used_sources()
print({FAST!r} in source, _C.kernel_cache_stats()[0])
before = _C.winners()
loop(lambda: _C.winners() != before)
print(*_C.winners().values())
_C.forget_winners()
print(_C.winners())
"""
    other = "#define TILE_M 128\n#define TILE_N 64\n"
    assert on_idle_radeon(code, OCL_IDLE_FAST=other) == "True 0\n128x64x32x128\n{}\n"


def test_nothing_is_tuned_when_that_is_off_or_the_shapes_keep_changing(on_idle_radeon):
    code = f"""{LOOP}
steps = iter(range(200, -1, -1))
loop(lambda: not next(steps), lambda step: 2048 + 8 * step)
os.environ["TORCH_OCL_TUNE"] = "0"
steps = iter(range(200, -1, -1))
loop(lambda: not next(steps))
print(_C.winners(), len(_C.used_sources()) < 5)
"""
    assert on_idle_radeon(code, OCL_IDLE_FAST=FAST) == "{} True\n"


def test_only_a_benchmark_may_change_the_algorithm(on_idle_radeon):
    code = """
    x, w = (torch.empty(size, device="ocl") for size in [(8, 8, 64, 64), (8, 8, 3, 3)])
    def algorithms():
        for _ in range(300):
            F.conv2d(x, w, padding=1)
            time.sleep(0.002)
        return [key.split(", ")[1] for key in _C.winners() if key.startswith("conv3x3")]

    _C.set_tuning({"conv3x3 y channels<=32 tiles>1024": "winograd"})  # which takes four launches
    print(algorithms())
    torch.backends.cudnn.benchmark = True
    print(algorithms())
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    _C.forget_winners()
    before = _C.activity()["launches"]
    print(algorithms(), _C.activity()["launches"] - before < 400)
    """
    assert on_idle_radeon(code) == "[]\n['free']\n[] True\n"


# The stand-in runs real kernels, and its own clock times them.
RACE = """
import torch, torch_ocl, torch.nn.functional as F
from torch_ocl import _C
_C.skip_matrix_self_test()
a, b, c = (torch.randn(256, 256).to("ocl") for _ in range(3))
first = c.clone().addmm_(a, b)
for _ in range(100_000):
    assert torch.equal(c.clone().addmm_(a, b), first)
    if len(_C.used_sources()) > 10:
        break
for _ in range(60):
    assert torch.equal(c.clone().addmm_(a, b), first)
print(any("#define TILE_M 128" in source for _, source in _C.used_sources()))
print(*_C.winners().values())
"""


def test_a_rival_that_is_quick_but_wrong_never_gives_a_result(stand_in_settings, tmp_path):
    idle = {"IN": "#define TILE_M 128", "RIGHT": "if (partials) {", "WRONG": "return; if (0) {"}
    settings = {"OCL_STAND_INS": "rocm:units=16", "TORCH_OCL_CACHE_DIR": tmp_path}
    settings |= {"TORCH_OCL_TUNE": 1, **idle}
    printed = python("-c", RACE, **stand_in_settings | settings).stdout
    tried, winners = printed.split("\n")[:2]
    assert tried == "True" and not re.match("128x", winners)
