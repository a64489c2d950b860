import copy

import pytest
import torch
from helpers import assert_matches, random
from torch import nn


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_packed_sequences_both_ways(kind, bias):
    def run(net, x):
        out, _ = net(nn.utils.rnn.pack_padded_sequence(x.requires_grad_(), [6, 4, 4, 1]))
        return [out.data, *torch.autograd.grad(out.data.sin().sum(), [x, *net.parameters()])]

    net, x = kind(9, 150, 2, bias, bidirectional=True), random(6, 4, 9)
    got, want = run(copy.deepcopy(net).to("ocl"), x.to("ocl")), run(net.double(), x.double())
    for mine, theirs in zip(got, want, strict=True):
        assert_matches(mine, theirs, torch.float32)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("name, gates", [("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1)])
def test_batch_sizes_may_be_on_the_device(name, gates, mode):
    def run(data, sizes, state, *weights):
        states = [state, state] if name == "lstm" else state
        return getattr(torch, name)(data, sizes, states, weights, False, 1, 0.0, False, False)[0]

    weights = random(5 * gates, 4), random(5 * gates, 5)
    inputs = random(6, 4), torch.tensor([3, 2, 1]), random(1, 3, 5), *weights
    with mode():
        assert_matches(run(*(x.to("ocl") for x in inputs)), run(*inputs))


def test_a_padded_batch_passes_through_an_encoder():
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True)
    net, x = nn.TransformerEncoder(layer, 2).eval(), random(3, 7, 16)
    padding = torch.arange(7) >= torch.tensor([[7], [3], [5]])
    with torch.no_grad():
        want = net(x, src_key_padding_mask=padding)
        got = net.to("ocl")(x.to("ocl"), src_key_padding_mask=padding.to("ocl"))
    assert_matches(got[~padding], want[~padding])
