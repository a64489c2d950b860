"""Trains a small character-level transformer. It is written for CUDA, and names no other device.

    python -m torch_ocl run examples/cuda_transformer.py --steps 200 --checkpoint run.pt

Run again with more steps, it resumes from the checkpoint.
"""

import argparse
import os
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

CONTEXT, WIDTH, HEADS, LAYERS, BATCH = 64, 96, 3, 2, 16


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.think = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Linear(4 * WIDTH, WIDTH),
            nn.Dropout(0.1),
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.think(x)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bytes, self.places = nn.Embedding(256, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, 256, bias=False)
        self.head.weight = self.bytes.weight
        for table in (self.bytes, self.places):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        places = torch.arange(tokens.size(1), device="cuda")
        return self.head(self.blocks(self.bytes(tokens) + self.places(places)))


def batches(text: bytes, steps: range) -> DataLoader[Tensor]:
    """Each step has its own seed, so that a resumed run sees the same data."""
    windows = list(torch.tensor(list(text)).unfold(0, CONTEXT + 1, 1))
    picks = [
        torch.randint(
            len(windows), (BATCH,), generator=torch.Generator().manual_seed(step)
        ).tolist()
        for step in steps
    ]
    return DataLoader(windows, batch_sampler=picks, num_workers=1, pin_memory=True)  # type: ignore[arg-type]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, default=Path(os.__file__), help="what to learn")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--dtype", choices=["float16", "bfloat16"], default="float16")
    parser.add_argument("--checkpoint", type=Path, help="resume from it, and save to it")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("there is no CUDA device; start it with `python -m torch_ocl run`")

    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True
    model = Model().cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, fused=True)
    scaler = torch.amp.GradScaler("cuda", enabled=args.dtype == "float16")
    done = 0
    if args.checkpoint and args.checkpoint.exists():
        saved = torch.load(args.checkpoint, map_location="cuda")
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        scaler.load_state_dict(saved["scaler"])
        torch.cuda.set_rng_state(saved["rng"].cpu())
        done = saved["steps"]

    steps = range(done + 1, args.steps + 1)
    for step, batch in zip(steps, batches(args.text.read_bytes(), steps), strict=True):
        batch = batch.cuda(non_blocking=True)
        with torch.autocast("cuda", getattr(torch, args.dtype)):
            loss = F.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        if step % 20 == 0 or step == args.steps:
            print(f"step {step}: loss {loss.item():.4f}")

    print(
        f"{torch.cuda.get_device_name()}: peak {torch.cuda.max_memory_allocated() / 2**20:.0f} MiB"
    )
    if args.checkpoint:
        state = {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "scaler": scaler.state_dict(),
        }
        torch.save(
            state | {"rng": torch.cuda.get_rng_state(), "steps": max(done, args.steps)},
            args.checkpoint,
        )


if __name__ == "__main__":
    main()
