import pytest
import torch
import torch.nn.functional as F
from helpers import assert_matches, random
from torch import nn


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_policies(dtype):
    x, weight = random(8, 8).to("ocl"), random(8, 8).to("ocl").requires_grad_()
    with torch.autocast("ocl", dtype):
        low = F.linear(x, weight)
        loss = F.cross_entropy(low, x.argmax(1))
        lowered = [
            low,
            torch.einsum("ij,jk", x, x),
            low + low,
            low.sum(dtype=dtype),
            low.addcmul(low, low),
        ]
        raised = [loss, low.softmax(1), F.layer_norm(low, (8,)), low.norm(), low.addcmul(low, x)]
        untouched = x.cpu() @ x.cpu(), x.long().sum()
    loss.backward()
    assert {t.dtype for t in lowered} == {dtype}
    assert {t.dtype for t in [*raised, weight.grad]} == {torch.float32}
    assert [t.dtype for t in untouched] == [torch.float32, torch.long]
    assert_matches(low, (x @ weight.T).cpu(), dtype)


def test_autocast_stays_out_of_an_operators_own_steps():
    a = random(40, 40).to("ocl")

    def results():
        return (
            torch.linalg.inv(a),
            torch.matrix_exp(a / 40),
            torch.linalg.eigvalsh(a),
            a.half().trace(),
        )

    with torch.autocast("ocl"):
        inside = results()
    torch.testing.assert_close(inside, results(), rtol=0, atol=0)


@pytest.mark.parametrize("training", [True, False])
def test_layers_under_autocast(training):
    x = random(2, 5, 8).to("ocl")
    for layer in (
        nn.TransformerEncoderLayer(8, 2, 8, 0.0, batch_first=True),
        nn.LSTM(8, 8),
        nn.GRU(8, 8),
    ):
        layer = layer.to("ocl").train(training)
        with torch.set_grad_enabled(training):
            want = layer(x)[0]
            with torch.autocast("ocl"):
                torch.testing.assert_close(layer(x.half())[0].float(), want, rtol=1e-2, atol=1e-2)


def test_autocast_to_float32_widens():
    x = torch.full((1, 1), 1 + 2**-7, dtype=torch.bfloat16, device="ocl")
    with torch.autocast("ocl", torch.bfloat16), torch.autocast("ocl", torch.float32):
        assert (x @ x).item() == (1 + 2**-7) ** 2
