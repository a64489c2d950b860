"""What a real model costs in memory and in compiling."""

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from tools.bench import models


class LiveTensors(TorchDispatchMode):
    """The most memory allocated between operators, when no workspace is held."""

    peak = 0

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        result = function(*arguments, **(named or {}))
        self.peak = max(self.peak, torch.ocl.memory_stats()["requested_bytes.all.current"])
        return result


def stepper(model):
    optimizer = torch.optim.SGD(model.to("ocl").parameters(), 1e-3, momentum=0.9)

    def step(x):
        optimizer.zero_grad()
        scores = model(x.to("ocl"))
        F.cross_entropy(scores, torch.zeros(len(scores), dtype=torch.long, device="ocl")).backward()
        optimizer.step()

    return step


def test_resnet_step_needs_little_beyond_its_tensors(no_garbage):
    step, images = stepper(models.resnet18()), torch.randn(8, 3, 64, 64)
    step(images)
    with LiveTensors() as live:
        step(images)
    torch.ocl.reset_peak_memory_stats()
    step(images)
    reserved = torch.ocl.memory_reserved()
    for _ in range(10):
        step(images)
    assert live.peak <= torch.ocl.max_memory_allocated() <= 1.25 * live.peak
    assert torch.ocl.memory_reserved() == reserved


def test_new_batch_sizes_and_lengths_compile_nothing():
    def programs():
        stats = torch.ocl.kernel_cache_stats()
        return stats["builds"] + stats["hits"]

    step = stepper(models.gpt(300, 128, 1))
    for _ in range(2):
        step(torch.randint(300, (4, 200)))
    before = programs()
    for shape in [(3, 200), (4, 177), (7, 65), (1, 333)]:
        step(torch.randint(300, shape))
    assert programs() == before
