"""Pretrained models and pipelines, against the CPU. They download from Hugging Face."""

import pytest
import torch
from helpers import random

from examples import generate
from torch_ocl import shim

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
SENTENCES = ["The kettle boiled while the rain kept on.", "Good."]


def on_both(model, run):
    """`run` takes the model and a device."""
    with torch.no_grad():
        return run(model.eval(), "cpu"), run(model.to("ocl").train().eval(), "ocl").cpu()


def test_greedy_text():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    words = AutoTokenizer.from_pretrained(name, padding_side="left", pad_token="<|endoftext|>")

    def continue_text(model, device):
        prompt = words(SENTENCES, padding=True, return_tensors="pt").to(device)
        return model.generate(**prompt, max_new_tokens=20, do_sample=False, repetition_penalty=1.2)

    want, got = on_both(AutoModelForCausalLM.from_pretrained(name), continue_text)
    assert got.equal(want)


def test_sentence_embeddings():
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    words = AutoTokenizer.from_pretrained(name)(SENTENCES, padding=True, return_tensors="pt")
    results = on_both(
        AutoModel.from_pretrained(name), lambda model, device: model(**words.to(device))[0]
    )
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


def test_resnet():
    from transformers import AutoModelForImageClassification

    model, image = (
        AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"),
        random(1, 3, 224, 224),
    )
    torch.testing.assert_close(
        *on_both(model, lambda m, device: m(image.to(device)).logits), rtol=1e-3, atol=1e-3
    )


def test_whisper():
    from transformers import AutoFeatureExtractor, WhisperForConditionalGeneration

    name, time = "openai/whisper-tiny", torch.arange(32_000) / 16_000
    sound = (time.square() * 900).sin().numpy()

    def transcribe(model, device):
        extract = AutoFeatureExtractor.from_pretrained(name)
        features = extract(sound, sampling_rate=16_000, return_tensors="pt", device=device)
        return model.generate(features.input_features.to(device), max_new_tokens=8)

    want, got = on_both(WhisperForConditionalGeneration.from_pretrained(name), transcribe)
    assert got.equal(want)


@pytest.mark.parametrize("device", ["ocl:0", "cuda", 0])
def test_a_pipeline(device, request):
    from transformers import pipeline

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    want = pipeline("text-classification", name, device="cpu")(SENTENCES)
    if device != "ocl:0":
        shim.enable()
        request.addfinalizer(shim.disable)
    classify = pipeline("text-classification", name, device=device)
    assert classify.model.device == torch.device("ocl:0")
    assert classify(SENTENCES) == [
        row | {"score": pytest.approx(row["score"], abs=1e-4)} for row in want
    ]


def test_denoising():
    from diffusers import DDIMScheduler, UNet2DModel

    blocks = {
        "down_block_types": ("DownBlock2D", "AttnDownBlock2D"),
        "up_block_types": ("AttnUpBlock2D", "UpBlock2D"),
    }
    model, noise = (
        UNet2DModel(16, block_out_channels=(32, 64), layers_per_block=1, **blocks),
        random(2, 3, 16, 16),
    )

    def denoise(model, device):
        schedule, x = DDIMScheduler(), noise.to(device)
        schedule.set_timesteps(4, device)
        for time in schedule.timesteps:
            x = schedule.step(model(x, time).sample, time, x).prev_sample
        return x

    torch.testing.assert_close(*on_both(model, denoise), rtol=1e-3, atol=1e-3)


def test_safetensors_loads_to_cuda(tmp_path, request):
    from safetensors.torch import load_file, save_file

    shim.enable()
    request.addfinalizer(shim.disable)
    save_file({"x": torch.arange(6.0).cuda()}, tmp_path / "cuda.safetensors")
    for device in ("cuda", "cuda:0", 0):
        x = load_file(tmp_path / "cuda.safetensors", device=device)["x"]
        assert x.is_ocl and x.tolist() == list(range(6))


def test_the_generation_example_matches_transformers():
    from transformers import AutoModelForCausalLM

    source, prompt = (
        AutoModelForCausalLM.from_pretrained(
            "HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32"
        ),
        [504, 6376, 314],
    )
    want = source.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)[
        0, 3:
    ].tolist()

    def tokens(device, four_bits):
        return list(
            generate.Model(source.state_dict(), source.config, device, four_bits).generate(
                prompt, len(want)
            )
        )

    assert tokens("ocl", False) == want
    assert tokens("ocl", True) == tokens("cpu", True)
