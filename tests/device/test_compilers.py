"""Programs compile side by side in child processes, while their launches wait in the backlog."""

import sys

import pytest
from helpers import python

STEP = """
import torch, torch_ocl
from torch import nn
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(9, 9), nn.Dropout(), nn.Tanh(), nn.Linear(9, 4)).to("ocl")
x, labels = torch.randn(20, 9).to("ocl"), torch.arange(20).remainder(4).to("ocl")
torch_ocl._C.skip_matrix_self_test()
side = torch.ocl.Stream()
with torch.ocl.stream(side):
    x = x.sin()
torch.ocl.current_stream().wait_stream(side)
nn.functional.cross_entropy(model(x), labels).backward()
print(model[0].weight.grad.tolist())
"""


@pytest.fixture
def radeon(stand_in_settings, tmp_path):
    settings = {"OCL_STAND_INS": "rocm:units=2", "TORCH_OCL_CACHE_DIR": tmp_path}
    settings = stand_in_settings | settings | {"TORCH_OCL_COMPILERS": 2}
    prelude = "import torch, torch_ocl\ntorch_ocl._C.skip_matrix_self_test()\n"
    return lambda code, **more: python("-c", prelude + code, **settings | more).stdout


def test_a_first_step_gives_what_later_ones_do(radeon):
    assert radeon(STEP) == radeon(STEP, TORCH_OCL_COMPILERS=0)


@pytest.mark.skipif(sys.platform != "linux", reason="it counts children in /proc")
def test_later_programs_are_asked_for_while_the_first_compiles(on_idle_radeon):
    code = """
    x = torch.empty(9, device="ocl")
    for name in "sin cos exp log tan abs neg sqrt tanh erf".split():
        x = getattr(x, name)()
    children = pathlib.Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    torch.ocl.synchronize()
    print(_C.activity()["launches"], _C.kernel_cache_stats()[0], *children)
    """
    launches, builds, *children = on_idle_radeon(code, 300, TORCH_OCL_COMPILERS=4).split()
    assert (launches, builds, len(children)) == ("10", "10", 4)


@pytest.mark.skipif(sys.platform != "linux", reason="it counts children in /proc")
def test_a_graphs_generated_kernels_compile_side_by_side(on_idle_radeon):
    code = """
    from torch_ocl._compiler.launch import Launcher
    sources = (f"ENTRY fill(long share, OUT(i32, out)) {{ *out = {n}; }}" for n in range(8))
    graph = [Launcher("fill", source, 0, False, 1, False, [], 1, []) for source in sources]
    children = pathlib.Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    print(_C.kernel_cache_stats()[0], len(children))
    for kernel in graph:
        kernel(1, 1, torch.empty(1, dtype=torch.int32, device="ocl"))
    stored = pathlib.Path(os.environ["TORCH_OCL_CACHE_DIR"]).rglob("*")
    programs = sum(path.is_file() and b"ENTRY fill" in path.read_bytes() for path in stored)
    print(programs, _C.activity()["launches"])
    """
    assert on_idle_radeon(code, 300, TORCH_OCL_COMPILERS=4).split() == ["1", "4", "8", "8"]


def test_a_program_that_fails_late_spoils_nothing_in_silence(radeon):
    code = """
x = torch.ones(3).to("ocl").neg()
try:
    x.cos_()
    print("queued")
    x.neg_()
except RuntimeError as error:
    print("raised")
for _ in range(2):
    try:
        print(x.tolist())
    except RuntimeError as error:
        print("planted" in str(error))
"""
    planted = {"IN": "cos(self)", "RIGHT": "#define LANES", "WRONG": "#error planted"}
    assert radeon(code, status=1, **planted) == "queued\nTrue\nTrue\n"
    assert radeon(code, **planted) == "raised\n" + "[-1.0, -1.0, -1.0]\n" * 2


def test_the_portable_recipe_stands_in_for_a_launch_that_waits(radeon):
    code = """
a = torch.arange(40 * 24).remainder(5).sub(2).view(40, 24).half()
moved = a.to("ocl").neg()
print(torch.equal((moved @ moved.T).cpu(), a @ a.T), torch_ocl._C.matrix_recipe(0, torch.half)[0])
"""
    assert radeon(code, RIGHT="#define EMULATED 0", WRONG="#error planted") == "True portable\n"


def test_a_mistyped_count_is_explained(radeon):
    code = """
try:
    torch.ones(3, device="ocl").sin().cos()
except ValueError as error:
    print(error)
"""
    assert radeon(code, TORCH_OCL_COMPILERS="all") == (
        "TORCH_OCL_COMPILERS is 'all', but the valid values are whole numbers of processes, "
        "such as 4\n"
    )
