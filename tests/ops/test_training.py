"""Whole training steps, which must not fall back."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

OPTIMIZERS = {
    "SGD": lambda p, **how: torch.optim.SGD(p, 0.01, 0.9, weight_decay=0.1, nesterov=True, **how),
    "Adam": lambda p, **how: torch.optim.Adam(p, eps=1e-3, amsgrad=True, **how),
    "AdamW": lambda p, **how: torch.optim.AdamW(p, eps=1e-3, **how),
    "Adadelta": torch.optim.Adadelta,
}


def train(model, make_optimizer, x, y):
    optimizer = make_optimizer(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return model.state_dict()


def assert_trains_alike(model, make_optimizer, x, y):
    got = train(copy.deepcopy(model).to("ocl:0"), make_optimizer, x.to("ocl:0"), y.to("ocl:0"))
    want = train(model, make_optimizer, x, y)
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-5, check_device=False)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("foreach", [False, True])
def test_convolutional_net(name, foreach):
    model = nn.Sequential(
        *(nn.Conv2d(1, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.LayerNorm(200), nn.Linear(200, 10)),
    )
    x, y = torch.randn(16, 1, 12, 12), torch.randint(10, (16,))
    assert_trains_alike(model, lambda p: OPTIMIZERS[name](p, foreach=foreach), x, y)
