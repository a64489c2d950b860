"""Products with 8-bit and 4-bit weights, against the same weights as plain numbers."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_matches, check, count_launches, message_of, random, to_device

from torch_ocl._ops.libraries import bitsandbytes_blockwise

slow = partial(pytest.param, marks=pytest.mark.slow)
ops = torch.ops.ocl


def levels_below(count, *shape):
    return torch.randint(count, shape, dtype=torch.uint8)


def in_pairs(levels):
    return levels[..., ::2] << 4 | levels[..., 1::2]


def shifted(tensor):
    """On the device, one element past an aligned address."""
    whole = torch.cat([tensor.new_zeros(1), tensor.flatten()])
    return to_device(whole[1:].view(tensor.shape))


def moved(tensor):
    return tensor.to("ocl")


# Each gives a function of x, and the weight in float64.
def int8(width, depth, dtype, move=moved):
    levels, scales = (
        levels_below(256, width, depth).view(torch.int8),
        random(width, dtype=dtype) / 64,
    )
    parts = move(levels), move(scales)
    return lambda x: torch._weight_int8pack_mm(x, *parts), levels * scales.double()[:, None]


def int4(width, depth, dtype, move=moved, block=32, inner_tiles=2):
    levels, pairs = levels_below(16, width, depth), random(depth // block, width, 2, dtype=dtype)
    tiles = torch._convert_weight_to_int4pack(move(in_pairs(levels)), inner_tiles)
    parts = move(tiles.cpu()), block, move(pairs)
    scales, zeros = pairs.double().repeat_interleave(block, 0).unbind(2)
    return lambda x: torch._weight_int4pack_mm(x, *parts), ((levels.T - 8.0) * scales + zeros).T


def table(width, depth, dtype, move=moved, block=64, nested=False):
    count = width * depth
    levels, values, blocks = levels_below(16, count + count % 2), random(16), -(-count // block)
    stored = scales = random(blocks)
    nesting = []
    if nested:
        stored, nesting = (
            random(-(-blocks // 256)),
            [levels_below(256, blocks), random(256), random()],
        )
        scales = nesting[1][nesting[0].long()] * stored.repeat_interleave(256)[:blocks] + nesting[2]
    weight = values[levels[:count].long()] * scales.double().repeat_interleave(block)[:count]
    parts = move(in_pairs(levels)), [width, depth], move(stored), move(values), block
    nesting = [*map(move, nesting)]

    def product(x, bias=None):
        return ops._linear_4bit(x, *parts, bias, *nesting)

    product.unpack = partial(ops._dequantize_4bit, *parts)
    return product, weight.view(width, depth)


nested = partial(table, nested=True)
EACH_FORMAT = pytest.mark.parametrize("make", [int8, int4, nested], ids=["int8", "int4", "nested"])


def compare(make, rows, width, depth, dtype=torch.float32, move=moved, **options):
    product, weight = make(width, depth, dtype, move, **options)
    x = random(rows, depth, dtype=dtype)
    assert_matches(product(move(x)), x.double() @ weight.T, dtype)


@EACH_FORMAT
@pytest.mark.parametrize(
    "rows, dtype",
    [
        (1, torch.float32),
        (7, torch.bfloat16),
        (40, torch.float32),
        slow(1, torch.float16),
        slow(1, torch.bfloat16),
        slow(2, torch.float32),
        slow(32, torch.float16),
        slow(40, torch.float16),
        slow(40, torch.bfloat16),
    ],
    ids=str,
)
def test_products(make, rows, dtype):
    for width, depth in [(8, 64), (136, 192), (24, 9024), (1048, 320)]:
        compare(make, rows, width, depth, dtype)


@pytest.mark.parametrize("rows", [1, slow(5), 33])
@pytest.mark.parametrize(
    "inner_tiles, block, depth",
    [
        (2, 32, 160),
        (4, 64, 192),
        (8, 128, 384),
        *(slow(tiles, block, 768) for tiles in (2, 4, 8) for block in (32, 64, 256)),
    ],
)
def test_each_4_bit_layout(rows, inner_tiles, block, depth):
    compare(int4, rows, 24, depth, block=block, inner_tiles=inner_tiles)


@pytest.mark.parametrize("make", [int8, table])
@pytest.mark.parametrize("width, depth", [(1, 1), (7, 35), (5, 48), (3, 96), (13, 160), (9, 131)])
def test_sizes_that_fill_no_tile_or_block(make, width, depth):
    compare(make, 1, width, depth)


@pytest.mark.parametrize("block", [32, 4096, slow(128)])
def test_a_tables_blocks_run_on_into_the_next_column(block):
    compare(table, 1, 37, 384, block=block)


@EACH_FORMAT
@pytest.mark.parametrize("rows", [1, 40])
def test_misaligned_and_strided_operands(make, rows):
    def spread(tensor):
        return torch.stack([tensor, tensor], -1).to("ocl")[..., 0]

    for move in (shifted, spread):
        compare(make, rows, 16, 192, move=move)


@pytest.mark.parametrize("rows", [1, 20])
def test_a_bias_and_a_batch(rows):
    product, weight = nested(10, 192, torch.float32)
    x, bias = random(2, rows, 192), random(10)
    want = F.linear(x.double(), weight, bias.double())
    assert_matches(product(moved(x), moved(bias)), want, torch.float32)
    assert_matches(product(moved(x[0, 0]), moved(bias)), want[0, 0], torch.float32)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, slow(torch.float16)], ids=str)
@pytest.mark.parametrize("shape", [(3, 7), (300, 129), (0, 8)])
def test_dequantizing_rounds_once(dtype, shape):
    product, weight = table(*shape, dtype)
    assert product.unpack(dtype).cpu().equal(weight.float().to(dtype))


def test_8_bit_weights_match_the_cpus_operator():
    levels = levels_below(256, 20, 144).view(torch.int8)
    check(torch._weight_int8pack_mm, random(3, 144), levels, random(20), exact=True)


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_scales_of_another_dtype_lose_nothing(rows, dtype):
    product, weight = int8(9, 128, torch.bfloat16)
    x = random(rows, 128, dtype=dtype)
    assert_matches(product(moved(x)), x.double() @ weight.T, dtype)


def test_an_infinite_input_stays_infinite():
    x, levels = torch.ones(1, 144), torch.ones(5, 144, dtype=torch.int8)
    x[0, 100] = math.inf
    check(torch._weight_int8pack_mm, x, levels, torch.ones(5), exact=True)


@EACH_FORMAT
def test_nothing_to_multiply(make):
    for rows, width, depth in [(0, 8, 32), (2, 0, 32), (2, 8, 0)]:
        product, _ = make(width, depth, torch.float32)
        assert product(torch.ones(rows, depth, device="ocl")).cpu().equal(torch.zeros(rows, width))


def test_packing_gives_the_layout_of_nvidias_gpus():
    """Each lane of a warp holds its operands of two m16n8k16 products in a word."""
    levels = levels_below(16, 11, 128)
    tiles = torch._convert_weight_to_int4pack(moved(in_pairs(levels)), 4).cpu()
    assert (tiles.shape, tiles.dtype) == ((2, 2, 32, 2), torch.int32)
    padded = F.pad(levels, (0, 0, 0, 5))
    for across, down, lane, word in torch.ones_like(tiles).nonzero().tolist():
        own = padded[8 * across + lane // 4, 64 * down + 32 * word + 2 * (lane % 4) :]
        nibbles = [tiles[across, down, lane, word].item() >> 4 * i & 15 for i in range(8)]
        assert nibbles == own[[0, 8, 16, 24, 1, 9, 17, 25]].tolist()


@EACH_FORMAT
def test_memory_is_bounded(make, no_garbage):
    width, depth = 2056, 4096  # 32 MiB in float32, and so three blocks
    product, weight = make(width, depth, torch.float32)
    for rows, most in [(1, 2**16), (33, 20 * 2**20)]:
        x = random(rows, depth)
        on_device = moved(x)
        torch.ocl.reset_peak_memory_stats()
        out = product(on_device)
        assert torch.ocl.max_memory_allocated() - torch.ocl.memory_allocated() < most
        assert_matches(out, x.double() @ weight.T, torch.float32)
    assert count_launches(partial(product, on_device[:1])) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("make", [int8, int4])
def test_compiled(make):
    product, weight = make(16, 64, torch.float32)
    x = random(2, 64)
    got = torch.compile(lambda x: product(x * 2).relu(), fullgraph=True)(moved(x))
    assert_matches(got, (2 * x.double() @ weight.T).relu(), torch.float32)


def test_errors_name_their_cause():
    x, bytes_ = torch.ones(1, 64, device="ocl"), moved(levels_below(256, 8, 32))
    pack, four, eight = (
        torch._convert_weight_to_int4pack,
        torch._weight_int4pack_mm,
        torch._weight_int8pack_mm,
    )
    tiles, pairs, chars = pack(bytes_, 2), x.new_ones(2, 8, 2), x.new_ones(8, 64).char()
    scales, values = x[0, :8], x[0, :16]
    for words, function, *arguments in [
        ("expected a uint8 matrix", pack, bytes_.int(), 2),
        ("must be 2, 4 or 8, but got 3", pack, bytes_, 3),
        ("64 levels must be a multiple of 128", pack, bytes_, 8),
        ("from _convert_weight_to_int4pack", four, x, bytes_, 32, pairs),
        ("takes 64 features", four, x[:, :32], tiles, 32, pairs),
        ("that divides 64, but got 128", four, x, tiles, 128, pairs),
        ("of the shape [1, 8, 2], but got [2, 8, 2]", four, x, tiles, 64, pairs),
        ("float16 or bfloat16, but got Int", four, x.int(), tiles, 32, pairs),
        ("expected a 2D input", eight, x[0], chars, scales),
        ("expected an int8 weight", eight, x, chars.byte(), scales),
        ("scales of the shape [8], but got [16]", eight, x, chars, values),
        ("scales of the shape [8], but got [1]", eight, x, chars, scales[:1]),
        ("same device", eight, x, chars.cpu(), scales),
        ("does not fit a weight", ops._linear_4bit, x, bytes_, [16, 32], scales, values, 64),
        ("weight to have 288 elements", ops._linear_4bit, x, bytes_, [9, 64], values, values, 64),
        ("absmax to have 16 elements", ops._linear_4bit, x, bytes_, [8, 64], scales, values, 32),
        ("power of two", ops._dequantize_4bit, bytes_, [8, 64], values, values, 48, x.dtype),
        ("negative size", ops._dequantize_4bit, bytes_, [-8, -8, 1], values, values, 64, x.dtype),
    ]:
        assert words in message_of(RuntimeError, function, *arguments)


def step(name, gradient, parameter, *states, count=1):
    settings = {"alpha": 0, "eps": 1e-3, "lr": 0.1, "weight_decay": 0.1}
    bitsandbytes_blockwise.update(
        name, gradient, parameter, *states, betas=(0.9, 0.99, 0), step=count, **settings
    )


@pytest.mark.parametrize(
    "name, theirs",
    [
        ("adam", partial(torch.optim.AdamW, betas=(0.9, 0.99), eps=1e-3)),
        slow("momentum", partial(torch.optim.SGD, momentum=0.9)),
        slow("rmsprop", partial(torch.optim.RMSprop, alpha=0.9, eps=1e-3)),
        slow("adagrad", partial(torch.optim.Adagrad, eps=1e-3)),
    ],
)
def test_optimizers_with_float32_states(name, theirs):
    want = random(23, 25).T
    got, optimizer = to_device(want), theirs([want], lr=0.1, weight_decay=0.1)
    states = got.new_zeros(2, 25, 23).unbind()
    for count in (1, 2, 3):
        want.grad = random(25, 23)
        optimizer.step()
        step(name, moved(want.grad), got, states, count=count)
    assert_matches(got, want)


def test_8_bit_states_take_the_nearest_level_and_survive_a_bad_gradient():
    gradient, values = random(512), torch.linspace(-1, 1, 256) ** 3
    gradient[7] = math.inf
    parameter = torch.ones(512, device="ocl")
    states, scales = parameter.new_zeros(2, 512).byte(), parameter.new_zeros(2, 2)
    step("adam", moved(gradient), parameter, (*states,), (*scales,), (moved(values),) * 2)
    assert (parameter == 1).nonzero().tolist() == [[7]]
    moment = 0.1 * gradient.nan_to_num(posinf=0).view(2, 256)
    largest = moment.abs().amax(1, keepdim=True)
    nearest = ((moment / largest)[..., None] - values).abs().argmin(2)
    got = bitsandbytes_blockwise.dequantize(states[0], scales[0], moved(values), 256, torch.float32)
    assert_matches(got, (values[nearest] * largest).flatten())


def test_a_state_of_the_wrong_size_is_refused_before_anything_changes():
    parameter = torch.ones(9, device="ocl")
    message = message_of(
        RuntimeError, step, "adam", parameter, parameter, (parameter, parameter[1:])
    )
    assert "state2 to have 9 elements" in message
    assert parameter.tolist() == [1] * 9
