import io

import pytest
import torch
from helpers import DTYPES, assert_matches, check, count_launches, message_of, random
from torch import nn
from torch.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
LAYOUTS = pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)
LENGTHS = [5, 1, 37]


def nest(x, lengths=LENGTHS, layout=torch.strided):
    return torch.nested.as_nested_tensor(list(x.split(lengths)), layout=layout)


def joined(x):
    return torch.cat(x.unbind())


@LAYOUTS
@pytest.mark.parametrize("dtype", [*DTYPES, torch.complex64, torch.complex128], ids=str)
def test_padding(layout, dtype):
    x = random(43, 3, 5, dtype=dtype)
    want = nn.utils.rnn.pad_sequence(x.split([5, 0, 38]), batch_first=True, padding_value=1)
    assert nest(x.to("ocl"), [5, 0, 38], layout).to_padded_tensor(1).cpu().equal(want)


def test_padding_components_that_vary_in_every_dimension():
    def pad(a, b):
        x = torch.nested.as_nested_tensor([a, b])
        turned = x.transpose(1, 3).contiguous() if a.is_cpu else x.transpose(1, 3)
        return turned.to_padded_tensor(-2), x.to_padded_tensor(3, (2, 4, 6, 9))

    check(pad, random(2, 5, 3), random(3, 1, 7), grad=True)
    numbers = torch.nested.as_nested_tensor([*torch.arange(3, device="ocl")])
    assert numbers.to_padded_tensor(0).tolist() == [0, 1, 2]


@LAYOUTS
def test_moving_and_saving(layout):
    x, file = random(43, 4), io.BytesIO()
    moved = nest(x, layout=layout).to("ocl")
    assert moved.device.type == "ocl" and joined(moved.cpu()).equal(x)
    torch.save(moved, file)
    file.seek(0)
    for again in (torch.load(file, weights_only=False), moved.clone()):
        assert_matches(joined(again), x)


@LAYOUTS
def test_the_layers_of_a_transformer(layout):
    def block(x, weight, bias, gain):
        x = nest(x, layout=layout)
        y = F.layer_norm(x + F.gelu(F.linear(x, weight, bias)), (8,), gain, bias)
        return joined(F.silu(y).softmax(-1) * y.relu())

    check(block, random(43, 8), random(8, 8), random(8), random(8), grad=True)


STRIDED = {
    "arithmetic": lambda x: (x + x * 2 - x.abs() / 3).neg() * x / (x * x + x.cos() * x.cos()),
    "functions": lambda x: x.sin().tanh().abs().sqrt() * x.sgn(),
    "in place": lambda x: F.silu(x.clone().add_(x).mul_(x).mul_(2).neg_().tanh_().abs_(), True),
    "filling": lambda x: torch.ones_like(x) + torch.empty_like(x).fill_(2) + x.clone().zero_(),
    "copying": lambda x: torch.zeros_like(x).copy_(x.detach()),
    "masks": lambda x: x.masked_fill((x > 0).logical_not(), 3) * (x >= 1),
    "tests": lambda x: x.isnan() + x.isinf() + x.isposinf() + x.isneginf() + (x == 0),
    "where": lambda x: torch.where(x > 0, x[0].new_ones(()), x),
    "views": lambda x: x.unsqueeze(2).squeeze(2).reshape(3, -1, 2, 2).chunk(2, -1)[1],
    "parts": lambda x: torch.cat([x.narrow(0, 0, 2).clone(), x], 0).split_with_sizes([1, 3], -1)[1],
    "columns": lambda x: torch.cat([x, x], -1).select(2, 5),
    "bmm": lambda x: x.bmm(x.transpose(1, 2)),
    "embedding": lambda x: F.embedding((x.select(2, 0).contiguous() > 0).long(), x[0]),
}


@pytest.mark.parametrize("name", STRIDED)
def test_pytorchs_own_functions(name):
    check(lambda x: STRIDED[name](nest(x)).unbind(), random(43, 4), exact=True)


def test_dropout_is_the_same_going_backward():
    x = torch.ones(43, 40, device="ocl", requires_grad=True)
    out = joined(F.dropout(nest(x), 0.5))
    assert out.unique().tolist() == [0, 2] and torch.autograd.grad(out.sum(), x)[0].equal(out)


def test_products_of_nested_tensors():
    check(lambda x: joined(nest(x).transpose(1, 2) @ nest(x)), random(43, 4), grad=True)


def attention_against_each_sequence(layout, key_lengths, dtype=torch.float32, heads=2, **options):
    def attend(q, k, v):
        pairs = (q, LENGTHS), (k, key_lengths), (v, key_lengths)
        if q.is_cpu:
            sequences = zip(*(x.transpose(0, 1).split(n, 1) for x, n in pairs), strict=True)
            outs = [F.scaled_dot_product_attention(*s, **options) for s in sequences]
            return torch.cat(outs, 1).transpose(0, 1)
        if layout == torch.jagged:
            offsets = {
                n: torch.tensor((0, *n)).cumsum(0).to("ocl") for n in {(*n,) for _, n in pairs}
            }
            nested = [torch.nested.nested_tensor_from_jagged(x, offsets[(*n,)]) for x, n in pairs]
        else:
            nested = [nest(x, n) for x, n in pairs]
        out = F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in nested), **options)
        assert out.is_nested and out.layout == layout
        return joined(out.transpose(1, 2))

    keys = [random(sum(key_lengths), heads, 8, dtype=dtype) for _ in "kv"]
    check(attend, random(43, 2, 8, dtype=dtype), *keys, grad=True)


@LAYOUTS
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("key_lengths", [LENGTHS, [9, 20, 3], [6, 6, 6]], ids=str)
def test_attention(layout, key_lengths, is_causal):
    attention_against_each_sequence(layout, key_lengths, is_causal=is_causal)


@LAYOUTS
def test_attention_with_shared_keys_and_a_scale(layout):
    attention_against_each_sequence(layout, [9, 20, 3], heads=1, enable_gqa=True, scale=0.2)


@pytest.mark.slow
@LAYOUTS
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_attention_in_other_dtypes(layout, dtype):
    attention_against_each_sequence(layout, [9, 20, 3], dtype)


@LAYOUTS
def test_attention_to_an_empty_sequence(layout):
    attention_against_each_sequence(layout, [9, 0, 3])


@LAYOUTS
def test_attention_under_autocast(layout):
    x = random(43, 2, 8).half().float()
    q = nest(x.to("ocl"), layout=layout).transpose(1, 2)
    with torch.autocast("ocl", torch.float16):
        got = F.scaled_dot_product_attention(q, q, q)
    want = [F.scaled_dot_product_attention(s, s, s) for s in x.transpose(0, 1).split(LENGTHS, 1)]
    assert_matches(torch.cat(got.unbind(), 1), torch.cat(want, 1), torch.float16)


def test_jagged_attention_is_one_launch_and_stores_only_its_result(no_garbage):
    offsets = torch.tensor([0, 300] + [1] * 300).cumsum(0).to("ocl")
    x = torch.nested.nested_tensor_from_jagged(random(600, 1, 16).to("ocl"), offsets).transpose(
        1, 2
    )
    torch.ocl.reset_peak_memory_stats()
    assert count_launches(lambda: F.scaled_dot_product_attention(x, x, x, is_causal=True)) == 1
    assert torch.ocl.max_memory_allocated() - torch.ocl.memory_allocated() < 2 * 600 * 16 * 4


@pytest.mark.slow
def test_jagged_attention_compiles():
    def attend(x):
        x = x.unflatten(-1, (2, 8)).transpose(1, 2)
        return F.scaled_dot_product_attention(x, x, x).transpose(1, 2).flatten(2)

    def run(x):
        function = attend if x.is_cpu else torch.compile(attend, fullgraph=True)
        return function(nest(x, layout=torch.jagged)).values()

    check(run, random(43, 16), grad=True)


@pytest.mark.parametrize("average", [False, True])
def test_multi_head_attention(average):
    layer = nn.MultiheadAttention(8, 2, batch_first=True).eval()

    @torch.no_grad()
    def attend(x):
        x = nest(x)
        out, weights = layer.to(x.device, x.dtype)(x, x, x, average_attn_weights=average)
        return joined(out), weights

    check(attend, random(43, 8))


def make_encoder(**options):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return nn.TransformerEncoder(layer, 2, **options).eval().requires_grad_(False)


def padding_after(*lengths):
    return torch.arange(9) >= torch.tensor(lengths)[:, None]


@pytest.mark.parametrize("mask_check", [False, True])
@pytest.mark.parametrize("lengths", [(9, 2, 5), (4, 0, 4), (9, 9, 9)], ids=str)
def test_an_encoder_skips_the_padding(lengths, mask_check):
    encoder, x, padding = (
        make_encoder(mask_check=mask_check),
        random(3, 9, 8),
        padding_after(*lengths),
    )
    want = encoder(x, None, padding)
    got = encoder.to("ocl")(x.to("ocl"), None, padding.to("ocl"))
    assert_matches(got, want)
    assert not got.cpu()[padding].any()


def test_an_encoder_takes_an_empty_batch():
    x, padding = torch.ones(0, 9, 8, device="ocl"), padding_after().to("ocl")
    assert make_encoder().to("ocl")(x, None, padding).shape == x.shape


def test_an_encoder_with_padding_in_front():
    encoder, padding = make_encoder(), padding_after(9, 2, 5).flip(1)
    check(lambda x, m: encoder.to(x)(x, None, m)[~m], random(3, 9, 8), padding)


@pytest.mark.parametrize("has_hook", [False, True])
def test_an_encoder_under_autocast(has_hook):
    encoder, x, padding = make_encoder(), random(3, 9, 8), padding_after(9, 2, 5)
    want = encoder(x, None, padding)
    if has_hook:  # which takes the layer off its fast path
        encoder.layers[1].linear1.register_forward_hook(lambda *_: None)
    with torch.autocast("ocl", torch.float16):
        got = encoder.to("ocl")(x.to("ocl"), None, padding.to("ocl"))
    assert_matches(got.half().cpu()[~padding].to("ocl"), want[~padding], torch.float16)


def test_an_encoder_in_a_graph_follows_its_mask():
    encoder, x, padding = make_encoder(), random(3, 9, 8), padding_after(3, 9, 1)
    want = encoder(x, None, padding)
    inputs = x.to("ocl"), None, padding_after(9, 2, 5).to("ocl")
    encoder.to("ocl")(*inputs)
    with torch.ocl.graph(graph := torch.ocl.Graph()):
        got = encoder(*inputs)
    inputs[2].copy_(padding)
    graph.replay()
    assert_matches(got[~inputs[2]], want[~padding])


def test_what_is_missing_is_named():
    x = nest(random(43, 4).to("ocl").requires_grad_())
    for name, call in (("exp", x.exp), ("sum", lambda: x.sum(-1, True))):
        message = message_of(NotImplementedError, call)
        assert f"aten::{name}" in message and "layout=torch.jagged" in message


def test_bad_arguments_are_named():
    x = nest(random(43, 4).to("ocl"))
    assert "Truncation" in message_of(RuntimeError, x.to_padded_tensor, 0, (3, 9, 4))
    assert "irregular" in message_of(RuntimeError, F.layer_norm, x, (37, 4))
    assert "same device" in message_of(RuntimeError, F.layer_norm, x, (4,), torch.ones(4))
    padded, sizes = x.to_padded_tensor(0), torch.tensor([[38, 4]] * 3)
    assert "does not hold" in message_of(RuntimeError, torch._nested_from_padded, padded, sizes)


@pytest.mark.parametrize("offsets", [[0, 4, 9], [0, 4, 2], [-1, 2, 6]], ids=str)
def test_offsets_outside_the_values_are_reported(offsets):
    x = torch.ones(6, 2, device="ocl")
    x = torch.nested.nested_tensor_from_jagged(x, torch.tensor(offsets, device="ocl"), max_seqlen=5)
    with pytest.raises(RuntimeError, match="offsets of a jagged tensor must rise"):
        x.to_padded_tensor(0).cpu()
