"""No command may outlast a watchdog, on a GPU of 24 execution units that executes nothing."""

import json

import pytest
from helpers import python

PROGRAM = """
import json, sys, torch, torch.nn.functional as F
from pathlib import Path
from torch import nn
from tools.bench import models
from tools.gpu_report import targets
from tools.stand_ins import IdleDriver

driver = IdleDriver(Path(sys.argv[1]), targets.target_named("tgllp").stand_in + ":units=24")
from torch_ocl import _C
_C.skip_matrix_self_test()
torch.autograd.set_multithreading_enabled(False)
torch.set_default_device("ocl")

def call(function, *shapes):
    out = function(*(torch.empty(shape, requires_grad=True) for shape in shapes))
    out.backward(torch.empty_like(out))

def step(model, x):
    scores = model(x)
    F.cross_entropy(scores, torch.zeros(len(scores), dtype=torch.long)).backward()
    torch.optim.AdamW(model.parameters()).step()

def bottleneck(width, side):
    layers = [nn.Conv2d(4 * width, width, 1), nn.Conv2d(width, width, 3, padding=1)]
    layers += [nn.Conv2d(width, 4 * width, 1), nn.BatchNorm2d(4 * width)]
    call(nn.Sequential(*layers), (64, 4 * width, side, side))

def work_of(command):
    # From the kernel's own tiles, and not from what the host declares.
    macros = command.program.macros
    if command.program.kernel == "gemm":
        return command.groups * int(macros["TILE_M"]) * int(macros["TILE_N"]) * command.depth
    products = {"attention": 2, "attention_query_gradient": 3, "attention_key_gradient": 4}
    if count := products.get(command.program.kernel):
        return command.groups * int(macros["OWN"]) * tokens * int(macros["WIDTH"]) * count / int(macros["PARTS"])
    return 0

found = {}
for name, tokens, run in [
    ("ResNet-18", 0, lambda: step(models.resnet18(), torch.empty(64, 3, 224, 224))),
    ("ResNet-50's blocks", 0, lambda: [bottleneck(64 << i, 56 >> i) for i in range(4)]),
    ("GPT-2", 1024, lambda: step(models.gpt(50257, 768, 1), torch.zeros(8, 1024, dtype=torch.long))),
    ("attention", 8192, lambda: call(F.scaled_dot_product_attention, *[(1, 16, 8192, 128)] * 3)),
    ("a filter's gradient", 0, lambda: call(F.conv2d, (16, 64, 256, 256), (64, 64, 7, 7))),
    ("a deep product", 0, lambda: call(torch.mm, (768, 1 << 18), (1 << 18, 768))),
]:
    with torch.autocast("ocl", enabled=sys.argv[2] == "float16"):
        run()
    counted = max(map(work_of, driver.take_commands())) / (24 << 28)
    found[name] = counted, _C.take_longest_launch()
print(json.dumps(found))
"""


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_no_command_is_over_two_budgets(tmp_path, dtype):
    found = json.loads(python("-c", PROGRAM, tmp_path, dtype).stdout)
    assert all(0.1 < share <= 2 for shares in found.values() for share in shares), found


def test_float64_counts_for_more(under):
    code = """
    for dtype in (torch.float32, torch.float64):
        a = torch.ones(512, 512, dtype=dtype).to("ocl")
        before = torch_ocl._C.activity()["launches"]
        product = a @ a
        print(torch_ocl._C.activity()["launches"] - before > 2, product.cpu().eq(512).all().item())
    """
    assert under("rocm:units=2", code) == "False True\nTrue True\n"


def test_splits_and_pieces_give_the_right_results(under):
    code = """
    a, b = (torch.randint(-3, 4, shape).float() for shape in [(260, 70_000), (70_000, 130)])
    assert (a.to("ocl") @ b.to("ocl")).cpu().equal(a @ b)
    print(torch_ocl._C.take_longest_launch() <= 2)
    """
    assert under("rocm:units=2", code) == "True\n"
