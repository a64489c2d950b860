"""Whole training steps, which must not fall back."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from torch_ocl import _C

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


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 32), nn.Linear(32, 50)
        self.layer = nn.TransformerEncoderLayer(32, 2, 64, 0, "gelu", batch_first=True)

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.size(1), tokens.device)
        return self.head(self.layer(self.embed(tokens), mask, is_causal=True)).flatten(0, 1)


def test_transformer():
    x, y = torch.randint(50, (3, 40)), torch.randint(50, (120,))
    assert_trains_alike(Decoder(), lambda p: OPTIMIZERS["AdamW"](p, fused=True), x, y)


@pytest.mark.parametrize("how", [{}, {"fused": True}])
@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_a_step_neither_waits_for_the_device_nor_copies_to_it(name, how):
    image_net = nn.Sequential(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.Dropout(), nn.Flatten())
    for model, x, rows in [
        (Decoder(), torch.randint(50, (3, 40)), 120),
        (image_net, torch.randn(4, 1, 9, 9), 4),
    ]:
        model, x, y = (
            model.to("ocl"),
            x.to("ocl"),
            torch.zeros(rows, dtype=torch.long, device="ocl"),
        )
        F.cross_entropy(model(x), y)  # sets up the word for index errors
        before = _C.activity()
        train(model, lambda p: OPTIMIZERS[name](p, **how), x, y)
        assert {**_C.activity(), "launches": 0} == {**before, "launches": 0}
