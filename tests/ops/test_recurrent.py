import copy
import functools

import pytest
import torch
from helpers import assert_matches, count_launches, need, random
from torch import nn
from torch.utils._pytree import tree_leaves

KINDS = [nn.LSTM, nn.GRU, nn.RNN, functools.partial(nn.RNN, nonlinearity="relu")]


def compare(run, net, *inputs, dtype=torch.float32):
    net, inputs = net.to(dtype), [x.to(dtype) for x in inputs]
    got = run(copy.deepcopy(net).to("ocl"), *(x.to("ocl").requires_grad_() for x in inputs))
    want = run(net.double(), *(x.double().requires_grad_() for x in inputs))
    for mine, theirs in zip(got, want, strict=True):
        assert_matches(mine, theirs, dtype)


def outputs_of(net, x, h):
    out, state = net(x, (h, h.cos()) if isinstance(net, nn.LSTM) else h)
    return [out if torch.is_tensor(out) else out.data, *tree_leaves(state)]


def with_gradients(outputs, leaves, **options):
    loss = sum(out.sin().sum() for out in outputs)
    return [*outputs, *torch.autograd.grad(loss, leaves, **options)]


@pytest.mark.parametrize(
    "width, bias",
    [(150, True), (150, False), (7, False), pytest.param(1500, True, marks=pytest.mark.sample(4))],
)
@pytest.mark.parametrize("kind", KINDS)
def test_packed_sequences_both_ways(kind, width, bias):
    def run(net, x, h):
        packed = nn.utils.rnn.pack_padded_sequence(x, [6, 4, 4, 4, 1])
        return with_gradients(outputs_of(net, packed, h), [x, h, *net.parameters()])

    layers = 1 + (width < 1000)
    net = kind(9, width, layers, bias=bias, bidirectional=True)
    compare(run, net, random(6, 5, 9), random(2 * layers, 5, width))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_other_dtypes_with_the_batch_first(dtype):
    need(dtype)
    net = nn.LSTM(9, 20, batch_first=True)
    compare(outputs_of, net, random(3, 5, 9), random(1, 3, 20), dtype=dtype)


@pytest.mark.parametrize("kind", KINDS)
def test_second_derivatives_run_hooks_once(kind):
    def run(net, x, h):
        calls = []
        net.weight_hh_l0.register_hook(calls.append)
        leaves = [x, h, *net.parameters()]
        slopes = with_gradients(outputs_of(net, x, h), leaves, create_graph=True)
        assert len(calls) == 1
        return with_gradients(slopes, leaves)

    compare(run, kind(3, 5, bidirectional=True), random(4, 2, 3), random(2, 2, 5))


def test_batched_gradients_and_projections():
    def jacobian(net, x):
        return [torch.autograd.functional.jacobian(lambda x: net(x)[0], x, vectorize=True)]

    compare(jacobian, nn.RNN(3, 5), random(4, 2, 3))
    compare(lambda net, x: [net(x)[0]], nn.LSTM(3, 5, proj_size=2), random(4, 2, 3))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_step_is_one_launch(mode):
    net, x = nn.LSTM(8, 16).to("ocl"), random(50, 4, 8).to("ocl")
    with mode():
        assert count_launches(lambda: net(x)) < 50 + 15


def test_autocast_lowers_a_layer_as_on_cuda():
    net, x = nn.LSTM(8, 16), random(5, 4, 8)
    want = net(x)[0]
    with torch.autocast("ocl", torch.bfloat16):
        assert_matches(net.to("ocl")(x.to("ocl"))[0], want, torch.bfloat16)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_an_exported_layer_takes_any_batch(kind):
    net, x = kind(3, 5).to("ocl"), random(4, 6, 3).to("ocl")
    batch = {1: torch.export.Dim("batch")}
    program = torch.export.export(net, (x[:, :2].clone(),), dynamic_shapes=[batch])
    for table, kept in (({}, True), (None, False)):
        lowered = program.run_decompositions(table)
        assert (".input(" in lowered.graph_module.code) == kept
        assert_matches(lowered.module()(x)[0], net(x)[0].cpu())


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
