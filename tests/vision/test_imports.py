import pytest
from helpers import python, run_code

USE = """
boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 9, 9]], device=DEVICE)
with torch.autocast(DEVICE):
    print(torchvision.ops.nms(boxes, torch.arange(3, device=DEVICE).half(), 0.5).tolist())
"""


@pytest.mark.parametrize(
    "imports, autoload",
    [
        ("torchvision, torch", 1),
        ("torch, torchvision", 1),
        ("torchvision, torch, torch_ocl", 0),
        ("torch_ocl, torch, torchvision", 0),
    ],
)
def test_any_order(imports, autoload):
    code = f"import {imports}\nDEVICE = 'ocl'{USE}"
    assert python("-c", code, TORCH_OCL_AUTOLOAD=autoload).stdout == "[2, 1]\n"


@pytest.mark.parametrize(
    "steps",
    ["import torchvision; torch_ocl.shim.enable()", "torch_ocl.shim.enable(); import torchvision"],
)
def test_under_the_shim(steps):
    assert run_code(f"{steps}\nDEVICE = 'cuda'{USE}") == "[2, 1]\n"


def test_torchvision_is_not_imported_unasked():
    assert run_code("import sys; print('torchvision' in sys.modules)") == "False\n"
