"""The operators of torch.ops.ocl, against their definitions."""

import pytest
import torch
from helpers import assert_matches, message_of, random, to_device
from torch.utils._pytree import tree_leaves, tree_map_only

from examples.generate import pack

ops = torch.ops.ocl
DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def moved(arguments):
    return tree_map_only(torch.Tensor, to_device, arguments)


def assert_both_give(op, arguments, *wanted):
    """The device, and the CPU reference."""
    for results in (op(*moved(arguments)), op(*arguments)):
        for got, want in zip(tree_leaves(results), wanted, strict=True):
            assert_matches(got.to("ocl"), want, got.dtype)


def rotary(dtype=torch.float32, tokens=70, width=20, neox=True):
    q, k = random(tokens, 7 * 26, dtype=dtype).split([5 * 26, 2 * 26], 1)
    return (
        torch.randint(90, (tokens,)),
        q,
        k.unflatten(1, (2, 26)),
        26,
        random(90, width, dtype=dtype),
        neox,
    )


def lora(dtype=torch.float32, tokens=9):
    picks = torch.arange(tokens) % 4 - 1
    return (
        random(tokens, 13, dtype=dtype),
        random(3, 300, 13, dtype=dtype),
        picks,
        random(tokens, 400, dtype=dtype),
        50,
        300,
    )


def gptq(dtype=torch.float32, rows=3, shuffled=False):
    levels, zeros = torch.randint(16, (384, 1048)), torch.randint(1, 17, (6, 1048))
    scales, groups = (
        random(6, 1048, dtype=dtype),
        (torch.randperm(384) if shuffled else torch.arange(384)) // 64,
    )
    arguments = (
        random(rows, 384, dtype=dtype),
        pack(levels, 0),
        pack(zeros - 1, 1),
        scales,
        groups.int(),
    )
    return arguments, scales.double()[groups] * (levels - zeros[groups])


@pytest.mark.parametrize(
    "dtype, width, neox", [*((d, 20, True) for d in DTYPES), (DTYPES[0], 26, False)]
)
def test_rotary_embedding(dtype, width, neox):
    arguments = positions, q, k, size, cache, _ = rotary(dtype, width=width, neox=neox)
    turn = torch.complex(*cache.double()[positions, None].chunk(2, -1))
    first = torch.arange(width // 2) * (1 if neox else 2)
    second = first + (width // 2 if neox else 1)
    wanted = [x.double().reshape(len(x), -1, size) for x in (q, k)]
    for x in wanted:
        turned = torch.complex(x[..., first], x[..., second]) * turn
        x[..., first], x[..., second] = turned.real, turned.imag
    assert_both_give(ops.rotary_embedding, arguments, *wanted)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_masked_input(dtype):
    ids = torch.tensor([9, 10, 19, 20, 99, 100, 102, 103], dtype=dtype)
    local = torch.tensor([0, 0, 9, 0, 0, 14, 16, 0], dtype=dtype)
    foreign = torch.tensor([1, 0, 0, 1, 1, 0, 0, 1]).bool()
    assert_both_give(ops.get_masked_input_and_mask, (ids, 10, 20, 4, 100, 103), local, foreign)


@pytest.mark.parametrize("dtype", DTYPES)
def test_adapters(dtype):
    arguments = x, weight, picks, y, start, size = lora(dtype)
    product = torch.einsum("tor,tr->to", weight[picks].double(), x.double()) * (picks >= 0)[:, None]
    want = y.double() + torch.nn.functional.pad(product, (start, 400 - start - size))
    assert_both_give(ops.bgmv_expand, arguments, want)
    assert_both_give(ops.bgmv_shrink, (x, weight, picks, 0.5), product / 2)
    on_device = moved(arguments)
    ops.bgmv_expand_(*on_device)
    assert_matches(on_device[3], want, dtype)


def test_runs_of_rows():
    x, weight, _, y, start, size = lora()
    runs, lengths = torch.tensor([2, 0, -1, 1]), torch.tensor([3, 0, 2, 4])
    picks = runs.repeat_interleave(lengths)
    assert_both_give(
        ops.sgmv_expand,
        (x, weight, runs, lengths, y, start, size),
        ops.bgmv_expand(x, weight, picks, y, start, size),
    )
    down = random(3, 13, 400)
    assert_both_give(ops.sgmv_shrink, (y, down, runs, lengths), ops.bgmv_shrink(y, down, picks))
    with pytest.raises(RuntimeError, match="seq_len must add up"):
        ops.sgmv_shrink(*moved((y, down, runs, lengths + 1))).cpu()


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    "dtype, rows", [*((d, 1) for d in DTYPES), (DTYPES[0], 6), (DTYPES[0], 40)]
)
def test_gptq_matmul(dtype, rows, shuffled):
    arguments, weight = gptq(dtype, rows, shuffled)
    assert_both_give(ops.gptq_matmul, arguments, arguments[0].double() @ weight)


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("group_size", [16, 44, 128])
def test_gptq_with_ragged_splits_and_misaligned_tensors(rows, group_size):
    groups = torch.arange(2168) // group_size
    levels, zeros = torch.randint(16, (2168, 72)), torch.randint(1, 17, (groups[-1] + 1, 72))
    x, scales = random(rows, 2168), random(*zeros.shape)
    want = x.double() @ (scales.double()[groups] * (levels - zeros[groups]))
    arguments = moved((x, pack(levels, 0), pack(zeros - 1, 1), scales, groups.int()))
    shifted = [torch.cat([t.new_zeros(1), t.flatten()])[1:].view(t.shape) for t in arguments]
    for given in (arguments, shifted):
        assert_matches(ops.gptq_matmul(*given), want, torch.float32)


def test_gptq_unpacks_a_wide_weight_in_blocks(no_garbage):
    groups = torch.randperm(1024) // 256
    levels, zeros = torch.randint(16, (1024, 4104)), torch.randint(1, 17, (4, 4104))
    x, scales = random(33, 1024), random(4, 4104)
    arguments = moved((x, pack(levels, 0), pack(zeros - 1, 1), scales, groups))
    torch.ocl.reset_peak_memory_stats()
    got = ops.gptq_matmul(*arguments)
    assert torch.ocl.max_memory_allocated() - torch.ocl.memory_allocated() < 4 * levels.numel()
    assert_matches(got, x.double() @ (scales.double()[groups] * (levels - zeros[groups])), x.dtype)


def test_gptq_without_groups_raises():
    x, packed, zeros, scales, groups = moved(gptq()[0])
    with pytest.raises(IndexError, match="index 0 is out of bounds"):
        ops.gptq_matmul(x, packed, zeros[:0], scales[:0], groups)


def test_decoding_never_builds_the_weight(no_garbage):
    arguments = moved(gptq(rows=1)[0])
    torch.ocl.reset_peak_memory_stats()
    ops.gptq_matmul(*arguments)
    assert torch.ocl.max_memory_allocated() - torch.ocl.memory_allocated() < 384 * 1048 // 8


def with_runs(tokens):
    x, weight, _, *rest = lora(tokens=tokens)
    return x, weight, torch.tensor([1, 0]), torch.tensor([2, tokens - 2]), *rest


# For a count of tokens, the arguments; and which of them have that count.
SAMPLES = {
    "rotary_embedding": (lambda n: rotary(tokens=n), (0, 1, 2)),
    "get_masked_input_and_mask": (lambda n: (torch.arange(n), 1, 3, 2, 4, 5), (0,)),
    "bgmv_expand": (lambda n: lora(tokens=n), (0, 2, 3)),
    "bgmv_expand_": (lambda n: lora(tokens=n), (0, 2, 3)),
    "bgmv_shrink": (lambda n: lora(tokens=n)[:3], (0, 2)),
    "sgmv_expand": (with_runs, (0, 4)),
    "sgmv_shrink": (lambda n: with_runs(n)[:4], (0,)),
    "gptq_matmul": (lambda n: gptq(rows=n)[0], (0,)),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_opcheck_and_export(name):
    (make, dynamic), op = SAMPLES[name], getattr(ops, name).default
    torch.library.opcheck(op, moved(make(5)))

    class Call(torch.nn.Module):
        def forward(self, arguments):
            return op(*arguments) if op._schema.returns else (op(*arguments), arguments[3] + 0)[1]

    tokens, example = torch.export.Dim("tokens"), moved(make(5))
    shapes = tuple({0: tokens} if i in dynamic else None for i in range(len(example)))
    exported, other = (
        torch.export.export(Call(), (example,), dynamic_shapes=(shapes,)).module(),
        make(11),
    )
    torch.testing.assert_close(exported(moved(other)), Call()(moved(other)))


@pytest.mark.parametrize("place", [lambda arguments: arguments, moved], ids=["cpu", "ocl"])
@pytest.mark.parametrize(
    "name, position", [("rotary_embedding", 0), ("bgmv_expand", 2), ("gptq_matmul", 4)]
)
@pytest.mark.parametrize("bad", [-2, 90])
def test_bad_indices_raise(name, position, bad, place):
    arguments = SAMPLES[name][0](5)
    arguments[position][3] = bad
    error = RuntimeError if place is moved else IndexError
    with pytest.raises(error, match=f"index {bad} is out of bounds"):
        getattr(ops, name)(*place(arguments))[0].cpu()


def test_bad_shapes_are_named():
    x, weight, picks, y, _, size = moved(lora())
    assert "columns from 200 to 500 are not within the 400 of y" in message_of(
        RuntimeError, ops.bgmv_expand, x, weight, picks, y, 200, size
    )
    assert "expected x of shape [9, 13], but got [9, 400]" in message_of(
        RuntimeError, ops.bgmv_shrink, y, weight, picks
    )
