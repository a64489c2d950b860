"""How libraries save, load and choose a device, with torch-ocl merely installed or with the shim."""

import pytest
import torch
from clients import small_models as small
from helpers import assert_matches, python

from torch_ocl import shim

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
FIRST = torch.device("ocl:0")


@pytest.fixture(params=["plain", "shim"])
def name(request):
    """What a script calls the device."""
    from accelerate.state import AcceleratorState
    from transformers.utils import import_utils

    def forget():
        AcceleratorState._reset_state(reset_partial_state=True)
        for function in vars(import_utils).values():
            getattr(function, "cache_clear", int)()

    forget()
    if request.param == "shim":
        shim.enable()
    yield "cuda" if request.param == "shim" else "ocl"
    shim.disable()
    forget()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    small.language_model().save_pretrained(folder)
    return folder


def test_a_program_for_the_cpu_loads_no_driver(tmp_path):
    done = python("tests/clients/on_the_cpu.py", tmp_path)
    assert done.stdout.endswith("driver loaded: False\n")


@pytest.mark.parametrize("first", ["Trainer", "TrainingArguments"])
def test_transformers_may_be_what_imports_torch(first, tmp_path):
    code = f"""
from transformers import {first}
from transformers import Trainer, TrainingArguments, modeling_utils
print(TrainingArguments({str(tmp_path)!r}, bf16=True).device)
for patched in (Trainer._save_rng_state, modeling_utils.caching_allocator_warmup):
    print("torch_ocl" in patched.__code__.co_filename)
"""
    assert python("-c", code).stdout == "ocl\nTrue\nTrue\n"


def test_diffusers_takes_cuda_for_a_device_map(tmp_path):
    small.image_pipeline().save_pretrained(tmp_path)
    code = f"""
from diffusers import DiffusionPipeline
print(DiffusionPipeline.from_pretrained({str(tmp_path)!r}, device_map="cuda").device)
"""
    assert python("-c", code, TORCH_OCL_SHIM=1).stdout == "cuda:0\n"


@pytest.mark.parametrize("library", ["transformers", "diffusers"])
def test_no_buffer_is_reserved_for_a_whole_model(name, library, tmp_path):
    model = small.language_model() if library == "transformers" else small.image_pipeline().unet
    model.save_pretrained(tmp_path)
    torch.ocl.reset_accumulated_memory_stats()
    loaded = type(model).from_pretrained(tmp_path, device_map=name)
    sizes = [-(-x.nbytes // 512) * 512 for x in (*loaded.parameters(), *loaded.buffers())]
    assert loaded.device == FIRST
    assert torch.ocl.memory_stats()["allocated_bytes.all.allocated"] < 1.2 * sum(sizes)


def test_safetensors(name, tmp_path):
    import safetensors.torch

    want, file = torch.arange(6.0).view(2, 3), tmp_path / "x.safetensors"
    safetensors.torch.save_file({"x": want.to(name)}, file, {"note": "kept"})
    for device in (name, f"{name}:0", 0, torch.device(name)):
        assert_matches(safetensors.torch.load_file(file, device)["x"], want)
        with safetensors.safe_open(file, framework="pt", device=device) as opened:
            assert isinstance(opened, safetensors.safe_open)
            assert (opened.keys(), opened.metadata()) == (["x"], {"note": "kept"})
            assert_matches(opened.get_tensor("x"), want)
            assert_matches(opened.get_slice("x")[:, 1:], want[:, 1:])
    assert safetensors.torch.load_file(file)["x"].equal(want)
    with pytest.raises(RuntimeError, match="ocl:99"):
        safetensors.torch.load_file(file, 99)


@pytest.mark.parametrize("device_map", ["name", 0, "auto", "split"])
def test_a_device_map(name, saved, device_map, tmp_path):
    from transformers import AutoModelForCausalLM

    split = {f"model.{part}": 0 for part in ("embed_tokens", "rotary_emb", "norm")}
    split |= {"model.layers.0": "cpu", "model.layers.1": "disk", "lm_head": 0}
    device_map = {"name": name, "split": split}.get(device_map, device_map)
    model = AutoModelForCausalLM.from_pretrained(
        saved, device_map=device_map, offload_folder=tmp_path / "disk"
    )
    want = small.logits(small.language_model())
    assert_matches(small.logits(model), want)
    model.save_pretrained(tmp_path / "again")
    assert small.logits(AutoModelForCausalLM.from_pretrained(tmp_path / "again")).equal(want)


@pytest.mark.parametrize("base", ["cpu", "ocl"])
def test_an_adapter(name, base, tmp_path):
    from peft import PeftModel

    adapted = small.with_adapter(small.language_model())
    want = small.logits(adapted)
    adapted.to(name).save_pretrained(tmp_path)
    loaded = PeftModel.from_pretrained(small.language_model().to(base), tmp_path)
    assert all(weight.device.type == base for weight in loaded.parameters())
    assert_matches(small.logits(loaded).to("ocl"), want)
    assert_matches(small.logits(loaded.merge_and_unload()).to("ocl"), want)


@pytest.mark.parametrize("precision", [{}, {"bf16": True}, {"fp16": True}], ids=str)
def test_a_resumed_trainer_continues_exactly(name, precision, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(name == "cuda"))
    dtypes = set()

    def note(module, _, result):
        if isinstance(module, torch.nn.Linear):
            dtypes.add((result.device, result.dtype))

    with torch.nn.modules.module.register_module_forward_hook(note):
        whole, resumed = (small.trained(tmp_path, resume, **precision) for resume in (False, True))
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(next(iter(precision), None))
    assert dtypes == {(FIRST, dtype or torch.float32)}
    assert len(small.losses(whole)) == 4
    assert small.losses(resumed) == small.losses(whole)


def test_accelerate_restores_its_state(name, tmp_path):
    from accelerate import Accelerator

    accelerator, model = Accelerator(), torch.nn.Linear(4, 4)
    model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters()))

    def step():
        optimizer.zero_grad()
        accelerator.backward(model(torch.rand(4, device=accelerator.device)).square().sum())
        optimizer.step()
        return model.weight.detach().clone()

    step()
    accelerator.save_state(tmp_path)
    want = step()
    accelerator.load_state(tmp_path)
    assert want.is_ocl and step().equal(want)


def test_where_a_pipeline_runs(name, saved):
    from transformers import pipeline

    def place(model, **options):
        made = pipeline("feature-extraction", model, tokenizer=object(), **options)
        assert made.device == made.model.device
        return str(made.device)

    assert place(str(saved), device=0) == place(str(saved), device_map="auto") == f"{name}:0"
    assert place(small.language_model().to(name)) == f"{name}:0"
    assert place(str(saved), device=-1) == place(str(saved), device="cpu") == "cpu"
    assert place(str(saved)) == {"ocl": "cpu", "cuda": "cuda:0"}[name]


@pytest.mark.parametrize("cache", [{"num_blocks": 16}, {"max_memory_percent": 0.01}], ids=str)
def test_generation_in_batches(name, cache):
    want = small.language_model().generate(small.TOKENS, max_new_tokens=5, do_sample=False)
    for _ in range(3):
        got = small.generated_in_batches(small.language_model().to(name), **cache)
        assert got == want[:, 8:].tolist()


def test_flex_attention_in_a_model(name):
    model = small.language_model()
    want = small.logits(model)
    model.to(name).set_attn_implementation("flex_attention")
    assert model.config._attn_implementation == "flex_attention"
    assert_matches(small.logits(model), want)


@pytest.mark.parametrize("way", ["to", "device_map", "model offload", "sequential offload"])
def test_a_diffusers_pipeline(name, way, tmp_path):
    from diffusers import DiffusionPipeline

    small.image_pipeline().to(name).save_pretrained(tmp_path)
    options = {"device_map": "balanced"} if way == "device_map" else {}
    loaded = DiffusionPipeline.from_pretrained(tmp_path, **options)
    {
        "to": lambda: loaded.to(name),
        "model offload": loaded.enable_model_cpu_offload,
        "sequential offload": loaded.enable_sequential_cpu_offload,
    }.get(way, int)()
    assert loaded._execution_device.type == "ocl"
    want = small.image(small.image_pipeline())
    torch.testing.assert_close(small.image(loaded), want, rtol=1e-3, atol=1e-3)
