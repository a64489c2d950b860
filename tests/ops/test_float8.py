import pytest
import torch
import torch.nn.functional as F
from helpers import assert_matches, count_launches, message_of, need, random, run_code, to_device

E4M3, E5M2, E8M0 = torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu
FLOAT8S = [E4M3, E5M2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, E8M0]
BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
each_format = pytest.mark.parametrize("dtype", FLOAT8S, ids=str)


def every_value(dtype):
    return torch.arange(256**dtype.itemsize).to(BITS[dtype.itemsize]).view(dtype)


def boundaries(dtype):
    """Each value, each tie, and their neighbours in float32, with both signs."""
    values = every_value(dtype).double().abs().nan_to_num(0, 0).unique()
    values = torch.cat([values, 2 * values[-1:] - values[-2:-1], 2 * values[-1:], values[:1] / 2])
    values = values.sort().values
    points = torch.cat([values, (values[1:] + values[:-1]) / 2]).float()
    points = torch.cat([points, torch.tensor([1e-45, 3e38, torch.inf, torch.nan])])
    near = (points.view(torch.int32)[:, None] + torch.arange(-2, 3)).int().flatten()
    return torch.cat([near, near ^ -(2**31)]).view(torch.float32)


def assert_same_bits(got, want):
    """Any NaN will do for another in the wider dtypes, where the CPU's depend on the length."""
    assert got.is_ocl and (got.dtype, got.shape) == (want.dtype, want.shape)
    got, bits = got.cpu(), BITS[want.itemsize]
    same = got.view(bits) == want.view(bits)
    if want.itemsize > 1:
        same |= got.isnan() & want.isnan()
    assert same.all(), f"at {(~same).nonzero()[:5].tolist()}: {got[~same][:5]}, {want[~same][:5]}"


def check_cast(x, dtype):
    assert_same_bits(to_device(x).to(dtype), x.to(dtype))


@each_format
@pytest.mark.parametrize("wide", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_every_bit_pattern_is_cast_exactly(dtype, wide):
    check_cast(every_value(dtype), wide)
    check_cast(boundaries(dtype) if wide == torch.float32 else every_value(wide), dtype)


@pytest.mark.slow
@each_format
def test_every_float32_with_few_or_many_low_bits(dtype):
    high = torch.arange(2**20)[:, None] << 12
    check_cast((high + torch.tensor([0, 1, 0x800, 0xFFF])).int().view(torch.float32), dtype)


@pytest.mark.slow
@each_format
def test_the_other_dtypes(dtype):
    values = every_value(dtype)
    numbers = values[~values.isnan()]
    for other in FLOAT8S:
        check_cast(numbers, other)
        assert to_device(values).to(other).isnan().cpu().equal(values.to(other).isnan())
    check_cast(values, torch.bool)
    check_cast(torch.tensor([True, False]), dtype)
    for whole in (torch.int8, torch.int64):
        check_cast(values[values.float().abs() < 128], whole)
        check_cast(torch.arange(-70000, 70000).to(whole), dtype)
    check_cast(values, torch.complex64)
    check_cast(numbers, torch.float64)
    need(torch.float64)
    points = boundaries(dtype).double()
    points = points[~points.isnan() & ((points == 0) | (points.abs() > 2**-126))]
    check_cast(torch.cat([points, points * (1 + 2**-40)]), dtype)


@pytest.mark.slow
def test_float64_on_a_device_without_it():
    code = """
        x = torch.tensor([0.3, -17, 1e-9, 500], dtype=torch.float64)
        print(x.to("ocl").to(torch.float8_e5m2).double().tolist())
    """
    assert run_code(code, TORCH_OCL_DISABLE="fp64") == "[0.3125, -16.0, 0.0, 512.0]\n"


def test_casts_of_any_layout_and_across_devices():
    x = random(37, 131) * 30
    for part in (x.T, x[1:, 3:], x[:, ::2], x[5, 7], x[:0], x[:1].expand(3, -1)):
        check_cast(part, E4M3)
    small = x.to(E4M3)
    for part in (small.T, small[1:, 3:], small[:, ::2], small[5, 7]):
        check_cast(part, torch.bfloat16)
    assert_same_bits(x.to("ocl", E4M3), small)
    assert small.to("ocl").to("cpu", torch.float32).equal(small.float())


def test_gradients_pass_through_casts():
    def gradient(x):
        x.requires_grad_().to(E5M2).float().square().sum().backward()
        return x.grad

    x = random(50)
    assert_same_bits(gradient(x.to("ocl")), gradient(x))


def written(x, write):
    x = x.clone()
    write(x)
    return x


# Each takes a matrix of 16 by 16, and some places in it.
MOVES = {
    "transpose": lambda x, i: x.repeat(5, 5).T.contiguous(),
    "cat": lambda x, i: torch.cat([x[:, :3], *x.chunk(2, 1)], 1),
    "stack": lambda x, i: torch.stack([x, x.T], -1),
    "index": lambda x, i: x[i, 2:],
    "index_select": lambda x, i: x.index_select(1, i),
    "embedding": lambda x, i: F.embedding(i, x),
    "gather": lambda x, i: x.gather(1, i.expand(16, -1)),
    "take": lambda x, i: x.take(i * 9),
    "index_put": lambda x, i: x.index_put((i,), x[:3]),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:3]),
    "scatter": lambda x, i: x.scatter(1, i.expand(16, -1), x),
    "mask": lambda x, i: x[torch.arange(16, device=i.device) > i[0]],
    "where": lambda x, i: torch.where(torch.arange(16, device=i.device) > i[0], x, x.T),
    "flip": lambda x, i: x.flip(1).roll(3, 0),
    "repeat_interleave": lambda x, i: x.repeat_interleave(2, 1),
    "reflection": lambda x, i: F.pad(x, (2, 1), "reflect"),
    "triangle": lambda x, i: x.tril(),
    "slice": lambda x, i: written(x, lambda y: y[2:5].copy_(x[0])),
}


@pytest.mark.parametrize("move", MOVES)
def test_moving_keeps_every_bit(move):
    x, places = every_value(E5M2).view(16, 16), torch.tensor([7, 15, 0])
    want = MOVES[move](x.view(torch.uint8), places).view(E5M2)
    assert_same_bits(MOVES[move](x.to("ocl"), places.to("ocl")), want)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.pad(x, (1, 2), value=0.3),
        lambda x: torch.full_like(x, -2.7),
        lambda x: x.masked_fill(x.float() > 1, 0.3),
        lambda x: x.index_fill(0, torch.tensor([1], device=x.device), 5.3),
        lambda x: x.new_tensor([0.3, 7]),
        lambda x: x.abs() * x,
        lambda x: x.clamp(-0.3, 0.7),
    ],
)
def test_numbers_are_rounded_once(function):
    x = random(5, 9).to(E4M3)
    assert_same_bits(function(x.to("ocl")), function(x.float()).to(E4M3))


def test_looking_at_values():
    x = every_value(E5M2)
    on_device = x.to("ocl")
    assert on_device.isnan().cpu().equal(x.isnan())
    assert on_device.isinf().cpu().equal(x.float().isinf())
    assert (on_device == on_device[:, None]).cpu().equal(x == x[:, None])
    assert on_device[:9].equal(on_device[:9].clone()) and on_device[60].item() == 1
    assert "[1.0000, 1.2500]" in str(on_device[60:62])


@pytest.fixture
def compile_whole(recwarn):
    torch.compiler.reset()
    yield lambda function: torch.compile(function, fullgraph=True)
    assert not [w for w in recwarn if "cannot generate" in str(w.message)]


@pytest.mark.slow
def test_compiled_casts_are_exact(compile_whole):
    def casts(wide, narrow):
        return [x.to(d) for x, d in zip(wide, FLOAT8S, strict=True)] + [x.float() for x in narrow]

    given = [boundaries(d) for d in FLOAT8S], [every_value(d) for d in FLOAT8S]
    results = compile_whole(casts)(*([x.to("ocl") for x in side] for side in given))
    for got, want in zip(results, casts(*given), strict=True):
        assert_same_bits(got, want)


def test_casts_fuse_and_still_round(compile_whole):
    def requantize(weight, x):
        y = (weight.float() * x).clamp(-448, 448).to(E4M3)
        return y, (y.to(E5M2).float() + 1).to(torch.bfloat16)

    given = random(33, 70).to(E4M3), random(70) * 100
    function, on_device = compile_whole(requantize), [x.to("ocl") for x in given]
    for got, want in zip(function(*on_device), requantize(*given), strict=True):
        assert_same_bits(got, want)
    assert count_launches(lambda: function(*on_device)) == 1


@pytest.mark.slow
def test_compiled_moves_and_reductions(compile_whole):
    def function(table, places):
        rows = F.pad(table[places], (1, 2), value=0.3)
        return torch.cat([rows, rows[:2]]), rows.float().abs().amax(1).to(E5M2)

    given = random(9, 21).to(E4M3), torch.tensor([8, 0, 3])
    results = compile_whole(function)(*(x.to("ocl") for x in given))
    for got, want in zip(results, function(*given), strict=True):
        assert_same_bits(got, want)


def operands(m, k, n, left=E4M3, right=E4M3):
    return random(m, k).to(left), random(n, k).to(right).T


def scaled(a, b, scale_a, scale_b):
    return a.double() @ b.double() * scale_a.double() * scale_b.double()


@pytest.mark.parametrize(
    "m, k, n, right",
    [
        (1, 2048, 40, E4M3),
        (5, 77, 33, E4M3),
        (3, 64, 48, E5M2),
        (70, 48, 90, E4M3),
        (2, 0, 3, E4M3),
    ],
)
def test_scaled_products(m, k, n, right):
    a, b = operands(m, k, n, right=right)
    bias = random(n, dtype=torch.bfloat16)
    for scales in ((torch.tensor(0.3), torch.tensor([7.0])), (random(m, 1), random(1, n))):
        for matrix in (b, b.contiguous()):
            given = [to_device(x) for x in (a, matrix, *scales, bias)]
            got = torch._scaled_mm(*given, out_dtype=torch.float32)
            assert_matches(got, scaled(a, b, *scales) + bias, torch.float32)


@pytest.mark.slow
@pytest.mark.parametrize("m, n", [(9, 8200), (8200, 9)])
def test_a_large_product_goes_in_parts(m, n):
    given = *operands(m, 4096, n), random(m, 1), random(1, n), random(n)
    got = torch._scaled_mm(*map(to_device, given), out_dtype=torch.float32)
    assert_matches(got, scaled(*given[:4]) + given[4], torch.float32)


def test_sums_beyond_the_result_are_scaled_first():
    a = torch.full((16, 64), 448.0, device="ocl").to(E4M3)
    scale = torch.tensor(2.0**-8)  # a single number may stay on the CPU
    out = torch.empty(0, dtype=torch.float16, device="ocl")
    torch._scaled_mm(a, a.T, scale, scale, out=out)
    assert out.tolist() == [[196] * 16] * 16


@pytest.mark.parametrize("dtype", [None, E5M2, torch.bfloat16], ids=str)
def test_only_a_float8_result_has_a_scale(dtype):
    a, b = (random(16, 32, dtype=torch.int8).to(E4M3) for _ in "ab")
    given = a, b.T, torch.tensor(0.5), torch.tensor(0.25), None, torch.tensor(4.0)
    got = torch._scaled_mm(*(x if x is None else x.to("ocl") for x in given), dtype)
    want = scaled(*given[:4]) / (1 if dtype == torch.bfloat16 else 4)
    assert_same_bits(got, want.to(dtype or E4M3))


def test_scaled_mm_by_recipe():
    a, b = operands(16, 32, 48)
    for kind, scales in (
        (F.ScalingType.TensorWise, (random(1), random(1))),
        (F.ScalingType.RowWise, (random(16, 1), random(1, 48))),
    ):
        left, right = (x.to("ocl") for x in scales)
        got = F.scaled_mm(a.to("ocl"), b.to("ocl"), left, kind, right, kind)
        assert_matches(got, scaled(a, b, *scales), torch.bfloat16)
    out, recipe = torch.empty(0, device="ocl"), ([kind.value], [])
    given = a.to("ocl"), b.to("ocl"), [left], *recipe, [right], *recipe, None, None
    assert_matches(torch._scaled_mm_v2(*given, out=out), scaled(a, b, *scales), torch.float32)
    blocks = F.ScalingType.BlockWise1x128
    given = a.to("ocl"), b.to("ocl"), left, blocks, right, blocks
    assert "BlockWise1x128" in message_of(Exception, F.scaled_mm, *given)


@pytest.mark.slow
def test_a_compiled_scaled_product(compile_whole):
    def linear(x, weight, scale):
        own = x.abs().amax(1, keepdim=True).log2().ceil().exp2() / 256
        return torch._scaled_mm((x / own).to(E4M3), weight.T, own, scale, out_dtype=x.dtype)

    x, weight, scale = random(16, 32), random(48, 32).to(E4M3), random(1, 48)
    own = x.abs().amax(1, keepdim=True).log2().ceil().exp2() / 256
    got = compile_whole(linear)(x.to("ocl"), weight.to("ocl"), scale.to("ocl"))
    assert_matches(got, scaled((x / own).to(E4M3), weight.T, own, scale), torch.float32)


@pytest.mark.parametrize(
    "change, cause",
    [
        ({0: torch.ones(4, 8)}, "two float8 matrices"),
        ({1: torch.ones(7, 6).to(E4M3)}, "cannot be multiplied (4x8 and 7x6)"),
        ({2: torch.ones(4, 2)}, "scale_a must be float32, with one element or the shape [4, 1]"),
        ({3: torch.ones(1).half()}, "scale_b must be float32"),
        ({4: torch.ones(5)}, "the bias must be 6"),
    ],
)
def test_bad_products_are_refused(change, cause):
    given = dict(enumerate([*operands(4, 8, 6), torch.ones(1), torch.ones(1)])) | change
    assert cause in message_of(Exception, torch._scaled_mm, *(x.to("ocl") for x in given.values()))


def test_a_matrix_on_the_cpu_is_refused():
    (a, b), one = operands(4, 8, 6), torch.ones((), device="ocl")
    assert "mat2 on cpu" in message_of(RuntimeError, torch._scaled_mm, a.to("ocl"), b, one, one)
    assert "mat1 is on cpu" in message_of(RuntimeError, torch._scaled_mm, a, b, one, one)
