"""bitsandbytes on the device, against its own kernels for the CPU. The weights are random."""

import contextlib
import copy
import json
from functools import partial
from unittest.mock import patch

import pytest
import torch
from helpers import assert_matches, count_launches, message_of, python, random

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

QLORA = """
import json, sys, peft, torch, transformers as hf

folder, bits = sys.argv[1:3]
device = "cuda" if torch.cuda.is_available() else sys.argv[3]
quantization = hf.BitsAndBytesConfig(
    load_in_4bit=True,
    bnb_4bit_quant_type="nf4",
    bnb_4bit_use_double_quant=True,
    bnb_4bit_compute_dtype=getattr(torch, bits),
)
hf.set_seed(0)
model = hf.AutoModelForCausalLM.from_pretrained(
    folder, quantization_config=quantization, device_map={"": device}
)
for layer in model.modules():  # that CPU kernel refuses rows that are no multiple of a block
    layer.support_avx512bf16_for_cpu = False
model = peft.prepare_model_for_kbit_training(model)
lora = peft.LoraConfig(r=32, task_type="CAUSAL_LM", target_modules="all-linear")
model = peft.get_peft_model(model, lora)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(256, (4, 12))]
options = hf.TrainingArguments(
    folder, use_cpu=device == "cpu", optim="paged_adamw_8bit",
    max_steps=4, per_device_train_batch_size=4, learning_rate=1e-2, logging_steps=1
)
trainer = hf.Trainer(model, options, train_dataset=rows)
trainer.train()
prompt = rows[0]["input_ids"][None, :4].to(device)
scores = model.eval().generate(
    input_ids=prompt, max_new_tokens=2, do_sample=False, output_logits=True,
    return_dict_in_generate=True
).logits
print(json.dumps({
    "device": str(model.device),
    "quantized": sum(type(p).__name__ == "Params4bit" for p in model.parameters()),
    "losses": [row["loss"] for row in trainer.state.log_history[:4]],
    "norms": [row["grad_norm"] for row in trainer.state.log_history[:4]],
    "scores": torch.cat(scores).tolist(),
}))
"""
PAGED = """
import bitsandbytes as bnb, torch

for kind in (bnb.optim.PagedAdamW8bit, bnb.optim.PagedAdamW32bit, bnb.optim.PagedAdEMAMix8bit):
    weight = torch.zeros(2**17, device="cuda")
    weight.grad = torch.ones_like(weight)
    kind([weight], lr=0.5).step()
    print(weight.mean().round(decimals=2).item())
"""


@pytest.fixture(scope="module")
def bnb():
    import bitsandbytes

    return bitsandbytes


@pytest.mark.parametrize(
    "start, dtype, within",
    [
        (["-m", "torch_ocl", "run"], "float32", 1e-3),
        (["-m", "torch_ocl", "run"], "bfloat16", 1.5e-2),
        ([], "float32", 1e-3),
    ],
    ids=["shim", "shim in bfloat16", "no shim"],
)
def test_qlora(start, dtype, within, tmp_path):
    import transformers as hf

    sizes = {"hidden_size": 128, "intermediate_size": 352, "num_attention_heads": 4}
    config = hf.LlamaConfig(vocab_size=256, num_hidden_layers=2, **sizes)
    hf.LlamaForCausalLM(config).save_pretrained(tmp_path)
    script = tmp_path / "train.py"
    script.write_text(QLORA)
    runs = (
        python(script, tmp_path, dtype, "cpu", TORCH_OCL_AUTOLOAD=0),
        python(*start, script, tmp_path, dtype, "ocl", TORCH_OCL_DEVICES=0),
    )
    want, got = (json.loads(run.stdout.splitlines()[-1]) for run in runs)
    first = "cuda:0" if start else "ocl:0"
    assert (want["device"], got["device"], got["quantized"]) == ("cpu", first, 14)
    for name in ("losses", "norms", "scores"):
        gap = torch.tensor(got[name]) - torch.tensor(want[name])
        assert gap.norm() <= within * torch.tensor(want[name]).norm(), name
    assert got["losses"][-1] < 0.95 * got["losses"][0]
    assert "Traceback" not in runs[1].stderr


def test_paged_optimizers_through_the_shim():
    done = python("-c", PAGED, TORCH_OCL_SHIM=1)
    assert done.stdout.split() == ["-0.5"] * 3
    assert "OpenCL has no paged memory" in done.stderr


@pytest.mark.parametrize(
    "kind, nested, storage, dtype",
    [
        ("nf4", True, torch.uint8, torch.float32),
        ("fp4", False, torch.uint8, torch.float32),
        ("nf4", False, torch.bfloat16, torch.bfloat16),
    ],
    ids=str,
)
@pytest.mark.parametrize("inputs", [192, 35])
def test_a_4_bit_layer(bnb, kind, nested, storage, dtype, inputs):
    """It is quantised on the device, and the CPU reads its saved state."""
    options = {"quant_type": kind, "compress_statistics": nested, "quant_storage": storage}
    layer = bnb.nn.Linear4bit(inputs, 24, compute_dtype=dtype, **options).to(dtype)
    plain, bias = layer.weight.data.clone(), layer.bias.double()
    saved = {name: part.cpu() for name, part in layer.to("ocl").state_dict().items()}
    state = bnb.functional.QuantState.from_dict(
        {name[7:]: part for name, part in saved.items() if name.startswith("weight.")}, "cpu"
    )
    weight = bnb.functional.dequantize_4bit(saved["weight"], state).double()
    assert (weight - plain).norm() < 0.2 * plain.norm()
    assert_matches(
        bnb.functional.dequantize_4bit(layer.weight, layer.weight.quant_state), weight, dtype
    )
    for rows in (1, 40):
        x, back = random(1, rows, inputs, dtype=dtype), random(1, rows, 24, dtype=dtype)
        out = layer(moved := x.to("ocl").requires_grad_())
        out.backward(back.to("ocl"))
        assert_matches(out, x.double() @ weight.T + bias, dtype)
        assert_matches(moved.grad, back.double() @ weight, dtype)


def test_one_row_reads_the_packed_weight(bnb):
    layer, x = bnb.nn.Linear4bit(128, 64, quant_type="nf4").to("ocl"), random(1, 128).to("ocl")
    with torch.no_grad():
        layer(x)
        assert count_launches(lambda: layer(x)) <= 2


def test_the_functions_that_fill_a_tensor(bnb):
    functions, x = bnb.functional, random(1, 64)
    levels, state = functions.quantize_4bit(random(8, 64).to("ocl"), quant_type="nf4")
    weight, out = torch.empty(8, 64, device="ocl"), torch.empty(1, 8, device="ocl")
    functions.dequantize_4bit(levels, state, out=weight)
    functions.gemv_4bit(x.to("ocl"), levels.t(), out=out, state=state)
    assert_matches(out, x @ weight.cpu().T)
    refusal = message_of(RuntimeError, functions.dequantize_4bit, levels, state, out=out)
    assert "expected out of the shape [8, 64]" in refusal


@pytest.mark.parametrize("threshold", [0.0, 2.5])
@pytest.mark.parametrize("rows", [1, 40])
def test_an_8_bit_layer(bnb, threshold, rows):
    layer = bnb.nn.Linear8bitLt(64, 24, has_fp16_weights=False, threshold=threshold).half().eval()
    x = random(rows, 64, dtype=torch.float16)
    x[0, 3] = 7
    with torch.no_grad():
        assert_matches(copy.deepcopy(layer).to("ocl")(x.to("ocl")), layer.to("cpu")(x))


@contextlib.contextmanager
def portable(name):
    """The library runs this operator's portable kernel on the CPU too."""
    kernel = torch.library.get_kernel(f"bitsandbytes::{name}", "XLA")
    on_cpu = partial(kernel.call_boxed, torch._C.DispatchKeySet(torch._C.DispatchKey.CPU))
    with (
        patch.object(torch.ops.bitsandbytes, name, on_cpu),
        torch.compiler.set_stance("force_eager"),
    ):
        yield


@pytest.mark.parametrize(
    "name",
    [
        *(
            f"{name}{bits}bit"
            for name in ("AdamW", "AdEMAMix", "SGD", "Lion", "RMSprop", "Adagrad")
            for bits in (8, 32)
        ),
        "LAMB32bit",
    ],
)
def test_optimizers(bnb, name):
    """Each step starts from the CPU's state, since a tie between levels may break either way.

    The library's kernels for the CPU differ from its portable ones in two ways: they miss the
    nearest level of a small state, and they measure LAMB's step before its bias correction.
    """
    differing = "optimizer_update_32bit" if "LAMB" in name else "quantize_blockwise"
    options = {"lr": 0.01, "weight_decay": 0.1} | ({"momentum": 0.9} if "SGD" in name else {})
    want = random(65, 67)
    theirs = getattr(bnb.optim, name)([want], **options)
    for _ in range(3):
        before, got = want.clone(), want.to("ocl")
        ours = getattr(bnb.optim, name)([got], **options)
        ours.load_state_dict(theirs.state_dict())
        want.grad = random(65, 67)
        got.grad = want.grad.to("ocl")
        with portable(differing):
            theirs.step()
        ours.step()
        assert not want.equal(before)
        assert_matches(got, want)
        for key, state in theirs.state[want].items():
            if torch.is_tensor(state) and state.dtype == torch.uint8:
                gaps = (ours.state[got][key].cpu().int() - state).abs()
                assert gaps.max() <= 1 and gaps.float().mean() < 0.01
            elif torch.is_tensor(state):
                assert_matches(ours.state[got][key], state)
