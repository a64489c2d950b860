"""What the benchmark times: its rows of the list, and models, which the package does not ship."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from _torch_ocl_workloads.catalog import workloads
from _torch_ocl_workloads.workload import Shape, Use, Workload
from examples import mnist

from . import models

MakeOptimizer = Callable[..., torch.optim.Optimizer] | None


def _set_up(
    make: Callable[[], nn.Module], make_optimizer: MakeOptimizer, x: Tensor
) -> Callable[[], Tensor]:
    torch.manual_seed(0)
    model = make().to(x.device)
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.eval()  # devices draw different masks, which could not be compared
    if make_optimizer is None:
        return torch.no_grad()(partial(model.eval(), x))
    optimizer = make_optimizer(model.parameters())
    labels = torch.randint(10, (len(x) if x.is_floating_point() else x.numel(),)).to(x.device)
    first = next(model.parameters())

    def step() -> Tensor:
        optimizer.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()
        assert first.grad is not None
        return first.grad  # it depends on every layer, in both directions

    return step


def _model(
    make: Callable[[], nn.Module], shape: Shape, optimizer: MakeOptimizer = None, tokens: int = 0
) -> Workload:
    """A training step, or inference if there is no optimizer."""
    return Workload(
        partial(_set_up, make, optimizer),
        [shape],
        indices=tokens,
        has_state=True,
        # A ReLU that rounding flips changes a gradient by far more than the rounding.
        tolerance={torch.float32: 2e-2},
        amount=shape[0],
        unit="samples",
    )


_SGD = partial(torch.optim.SGD, lr=1e-3, momentum=0.9)
WORKLOADS = workloads(Use.BENCH) | {
    "MNIST step": _model(mnist.make_model, (64, 1, 28, 28), torch.optim.Adadelta),
    "ResNet-18 inference": _model(models.resnet18, (4, 3, 224, 224)),
    "ResNet-18 step": _model(models.resnet18, (8, 3, 128, 128), _SGD),
    "GPT step": _model(models.gpt, (2, 256), partial(torch.optim.AdamW, fused=True), tokens=4096),
}
