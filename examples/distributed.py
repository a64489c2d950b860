"""Train one model in several processes: torchrun --nproc-per-node 2 examples/distributed.py

Without torchrun it trains on the whole batch in one process, and ends with the same weights.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import torch_ocl  # noqa: F401

FEATURES, WIDTH, BATCH = 32, 512, 48


def make_model() -> nn.Sequential:
    hidden = [nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()) for _ in range(2)]
    return nn.Sequential(nn.Linear(FEATURES, WIDTH), *hidden, nn.Linear(WIDTH, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fsdp", action="store_true", help="shard the parameters among the ranks")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--save", help="a file for the final weights")
    args = parser.parse_args()

    # Ranks share devices if there are fewer of those.
    local_rank = int(os.environ.get("LOCAL_RANK", 0))
    torch.get_device_module("ocl").set_device(local_rank % torch.accelerator.device_count())
    rank, ranks = 0, 1
    if dist.is_torchelastic_launched():
        dist.init_process_group("ocl")
        rank, ranks = dist.get_rank(), dist.get_world_size()
    if BATCH % ranks:
        parser.error(f"the batch of {BATCH} does not divide among {ranks} ranks")

    torch.manual_seed(0)
    layers = make_model()
    model: nn.Module = layers
    if args.fsdp and ranks > 1:
        mesh = dist.init_device_mesh("ocl", (ranks,))
        for part in (*layers, layers):
            fully_shard(part, mesh=mesh)
    layers.to("ocl")
    if rank == 0:
        print(f"Parameters take {torch.accelerator.memory_allocated()} bytes on this rank")
    if not args.fsdp and ranks > 1:
        model = DistributedDataParallel(layers)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    teacher = torch.randn(FEATURES, 2)
    for step in range(args.steps):
        x = torch.randn(BATCH, FEATURES).chunk(ranks)[rank]  # every rank draws the same batch
        loss = nn.functional.mse_loss(model(x.to("ocl")), (x @ teacher).tanh().to("ocl"))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0 or step == args.steps - 1:
            mean = loss.detach()
            if ranks > 1:
                dist.all_reduce(mean, dist.ReduceOp.AVG)
            if rank == 0:
                print(f"step {step}: loss {mean.item():.4f}")

    if args.save:
        whole = StateDictOptions(full_state_dict=True, cpu_offload=True)
        weights = get_model_state_dict(model, options=whole)
        if rank == 0:
            torch.save(weights, args.save)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
