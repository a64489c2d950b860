"""A program that never names the device. It saves and loads in the folder that it is given."""

import sys
from pathlib import Path

import accelerate
import diffusers
import lightning
import peft
import small_models as small
import torch
import transformers
from lightning.pytorch.demos import BoringModel
from safetensors.torch import load_file

folder = Path(sys.argv[1])

small.language_model().save_pretrained(folder / "base")
adapted = small.with_adapter(small.language_model())
adapted.save_pretrained(folder / "adapter")
base = transformers.AutoModelForCausalLM.from_pretrained(folder / "base")
assert transformers.pipeline("feature-extraction", base, tokenizer=object()).device.type == "cpu"
loaded = peft.PeftModel.from_pretrained(base, folder / "adapter")
assert small.logits(loaded).equal(small.logits(adapted))
weights = peft.load_peft_weights(str(folder / "adapter"))
torch.testing.assert_close(weights, load_file(folder / "adapter/adapter_model.safetensors"))

plain = small.language_model()
want = plain.generate(small.TOKENS, max_new_tokens=5, do_sample=False)[:, 8:].tolist()
assert small.generated_in_batches(plain, num_blocks=16) == want

whole, resumed = (small.trained(folder / "run", resume, use_cpu=True) for resume in (False, True))
assert small.logits(resumed.model.eval()).equal(small.logits(whole.model.eval()))

accelerator = accelerate.Accelerator(cpu=True)
layer = accelerator.prepare(torch.nn.Linear(2, 2))
accelerator.save_state(folder / "state")
before = layer.weight.clone()
torch.nn.init.zeros_(layer.weight)
accelerator.load_state(folder / "state")
assert layer.weight.equal(before)

small.image_pipeline().save_pretrained(folder / "images")
images = diffusers.DiffusionPipeline.from_pretrained(folder / "images")
torch.testing.assert_close(small.image(images), small.image(small.image_pipeline()))

trainer = lightning.Trainer(max_steps=2, default_root_dir=folder)
trainer.fit(model := BoringModel())
trainer.save_checkpoint(folder / "fit.ckpt")
assert BoringModel.load_from_checkpoint(folder / "fit.ckpt").layer.weight.equal(model.layer.weight)

print("driver loaded:", "libOpenCL" in Path("/proc/self/maps").read_text())
