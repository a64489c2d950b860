"""The applications of docs/applications.md, against the CPU. This torch has Triton beside it."""

import importlib.util
from pathlib import Path

import pytest
import torch
from helpers import python, run_code

pytestmark = [pytest.mark.slow, pytest.mark.once]


@pytest.fixture
def results(tmp_path):
    def run(name, device):
        (folder := tmp_path / device).mkdir()
        shim = ["-m", "torch_ocl", "run"] * (device == "cuda")
        settings = dict(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=folder)
        python(*shim, Path(__file__).with_name("applications.py"), name, device, folder, **settings)
        return torch.load(folder / "results.pt")

    return run


@pytest.mark.parametrize("device", ["cuda", "ocl"])
def test_ultralytics(results, device):
    got, want = results("yolo", device), results("yolo", "cpu")
    assert got["scaled"] and not got["device"]
    # Only the first step starts from the same weights, as the scaler may pass over steps.
    assert got["losses"][0] == pytest.approx(want["losses"][0], rel=2e-2)
    assert len(got["losses"]) == 4 and got["map"] == pytest.approx(want["map"], abs=0.05)
    assert len(got["boxes"][0]) > 0
    torch.testing.assert_close(*got["boxes"], rtol=1e-3, atol=1e-6)


def test_trl(results):
    assert importlib.util.find_spec("triton")
    torch.testing.assert_close(results("trl", "cuda"), results("trl", "cpu"), rtol=1e-3, atol=1e-5)


def test_a_notebook(tmp_path):
    code = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in (
            "%load_ext torch_ocl",
            "import torch; layer, x = torch.nn.Linear(3, 2), torch.randn(4, 3); want = layer(x)",
            "x = x.cuda(); print(x.is_cuda, x.device, torch.allclose(layer.cuda()(x).cpu(), want, atol=1e-6))",
            "%unload_ext torch_ocl",
            "print(torch.cuda.is_available())",
        ):
            shell.run_cell(cell).raise_error()
    """
    assert run_code(code, IPYTHONDIR=tmp_path) == "True cuda:0 True\nFalse\n"


def test_comfy_kitchen_takes_its_plain_path():
    code = """
        import comfy_kitchen
        print([name for name, facts in comfy_kitchen.list_backends().items() if facts["available"]])
        x, turns = torch.randn(1, 2, 8, 16), torch.randn(1, 1, 8, 8, 2, 2)
        got, want = (comfy_kitchen.apply_rope1(x.to(name), turns.to(name)).cpu() for name in ("cuda", "cpu"))
        torch.testing.assert_close(got, want)
    """
    assert run_code(code, TORCH_OCL_SHIM=1) == "['eager']\n"


def test_the_chat_example():
    words = (
        "examples/chat.py",
        "--dtype",
        "float32",
        "--tokens",
        12,
        "What is the capital of France?",
    )
    ours = python(*words)
    assert "Paris" in ours.stdout and ours.stdout == python(*words, "--device", "cpu").stdout
    assert "tokens a second" in ours.stderr


@pytest.mark.parametrize("before", ["", "import torch._dynamo, triton"])
def test_compiling_with_triton_hidden(before):
    code = f"""
        {before}
        torch_ocl.shim.enable()
        x = torch.arange(4.0)
        torch.testing.assert_close(torch.compile(lambda x: x.sin() + 1)(x.cuda()).cpu(), x.sin() + 1)
        print(__import__("importlib.util").util.find_spec("triton"))
    """
    assert run_code(code) == "None\n"


@pytest.mark.parametrize("name", ["Flux", "Wan"])
def test_rotary_models_without_fp64(name):
    code = f"""
        import diffusers
        sizes = dict(num_layers=1, num_attention_heads=2, attention_head_dim=12, in_channels=4)
        if {name == "Flux"}:
            model = diffusers.FluxTransformer2DModel(
                **sizes, num_single_layers=1, joint_attention_dim=8, pooled_projection_dim=8, axes_dims_rope=(4, 4, 4)
            )
            places = torch.arange(39.0).view(13, 3)
            inputs = torch.randn(1, 9, 4), torch.randn(1, 4, 8), torch.randn(1, 8), torch.ones(1), places[4:], places[:4]
        else:
            model = diffusers.WanTransformer3DModel(**sizes, out_channels=4, text_dim=8, freq_dim=8, ffn_dim=8)
            inputs = torch.randn(1, 4, 2, 4, 4), torch.ones(1), torch.randn(1, 3, 8)
        want = model(*inputs)[0]
        got = model.to("ocl")(*(x.to("ocl") for x in inputs))[0]
        torch.testing.assert_close(got.cpu(), want, rtol=1e-4, atol=1e-4)
        print(torch.ocl.get_device_properties().has_fp64, torch.ocl.fallback_counts())
    """
    assert run_code(code, TORCH_OCL_DISABLE="fp64") == "False {}\n"
