"""Scripts that pick their own device, on the CPU and then on ours."""

import json

import pytest
import torch
from helpers import python

pytestmark = pytest.mark.slow

LORA = """
import json, sys, peft, torch, transformers as hf

hf.set_seed(0)
still = {f"{place}_pdrop": 0 for place in ("attn", "embd", "resid")}
model = hf.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", **still)
model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True))
rows = [{"input_ids": row, "labels": row} for row in torch.randint(999, (8, 12))]
options = hf.TrainingArguments(
    sys.argv[1], use_cpu="--cpu" in sys.argv,
    max_steps=3, per_device_train_batch_size=4, learning_rate=1e-2, logging_steps=1
)
trainer = hf.Trainer(model, options, train_dataset=rows)
trainer.train()
print(json.dumps([str(model.device), [row["loss"] for row in trainer.state.log_history[:3]]]))
"""
LIGHTNING = """
import json, sys, lightning, torch

class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3))

    def training_step(self, batch):
        loss = torch.nn.functional.cross_entropy(self.layers(batch), batch[:, :3].argmax(1))
        self.log("loss", loss)
        seen.append((str(loss.device), loss.item()))
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.03)

seen = []
lightning.seed_everything(0)
trainer = lightning.Trainer(max_epochs=2, default_root_dir=sys.argv[1], enable_progress_bar=False)
trainer.fit(Net(), torch.utils.data.DataLoader(torch.randn(64, 8), 16))
print(json.dumps([seen[0][0], [loss for _, loss in seen]]))
"""


@pytest.mark.parametrize(
    "code, start",
    [(LORA, []), (LORA, ["-m", "torch_ocl", "run"]), (LIGHTNING, ["-m", "torch_ocl", "run"])],
    ids=["lora", "lora through the shim", "lightning through the shim"],
)
def test_the_losses_match(code, start, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(code)
    runs = python(script, tmp_path, "--cpu"), python(*start, script, tmp_path, TORCH_OCL_DEVICES=0)
    (cpu, want), (device, got) = (json.loads(run.stdout.splitlines()[-1]) for run in runs)
    assert (cpu, device) == ("cpu", "cuda:0" if start else "ocl:0")
    assert got == pytest.approx(want, rel=1e-3)
    assert got[-1] < got[0]


RANKS = """
import os, sys, torch, transformers as hf

rank = int(os.environ["RANK"])
hf.set_seed(0)
model = hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2))
first = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
rows = [{"input_ids": row, "labels": row} for row in torch.randint(50, (16, 12))]
options = hf.TrainingArguments(sys.argv[1], max_steps=2, per_device_train_batch_size=4)
hf.Trainer(model, options, train_dataset=rows).train()
assert (options.world_size, options.process_index, model.device.type) == (2, rank, "ocl")
last = torch.nn.utils.parameters_to_vector(model.parameters()).detach().cpu()
assert not last.equal(first)
torch.save(last, f"{sys.argv[1]}/rank{rank}")
"""
LAUNCHERS = {
    "torchrun": [
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ],
    "accelerate": ["accelerate.commands.launch", "--multi_gpu", "--num_processes=2"],
}


@pytest.mark.parametrize("shim, devices", [(0, "pthread"), (1, "pthread pthread")])
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_two_ranks_train_one_model(launcher, shim, devices, tmp_path):
    (script := tmp_path / "train.py").write_text(RANKS)
    settings = {"TORCH_OCL_SHIM": shim, "POCL_DEVICES": devices, "GLOO_SOCKET_IFNAME": "lo"}
    python("-m", *LAUNCHERS[launcher], script, tmp_path, **settings)
    assert torch.load(tmp_path / "rank0").equal(torch.load(tmp_path / "rank1"))
