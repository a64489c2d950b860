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


def test_a_padded_batch_passes_through_an_encoder():
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True)
    net, x = nn.TransformerEncoder(layer, 2).eval(), random(3, 7, 16)
    padding = torch.arange(7) >= torch.tensor([[7], [3], [5]])
    with torch.no_grad():
        want = net(x, src_key_padding_mask=padding)
        got = net.to("ocl")(x.to("ocl"), src_key_padding_mask=padding.to("ocl"))
    assert_matches(got[~padding], want[~padding])
