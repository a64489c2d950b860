"""Generated kernels, against the CPU's eager results."""

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, launches
from helpers import check, message_of, need, random, to_device

pytestmark = pytest.mark.filterwarnings("error:torch.compile cannot generate")


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()


def test_a_chain_is_one_kernel():
    chain = compiled(lambda x, y: ((x * 2 + y).relu().sigmoid() - 0.25).abs().sqrt() * x)
    check(chain, random(301, 1030)[:, 1:], random(1029))
    assert launches(chain, to_device(random(301, 1030)[:, 1:]), to_device(random(1029))) == 1


CASES = {
    "layer norm": (lambda x, w: F.layer_norm(x, (1030,), w).softmax(1), (67, 1030), (1030,)),
    "batch norm": (lambda x: F.batch_norm(x, None, None, training=True).sin(), (5, 6, 7, 9)),
    "columns": (lambda x: x.var(0) + x.amax(0) + x.T.contiguous().mean(1), (300, 37)),
    "upsampling": (lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear") + 1, (1, 3, 5, 7)),
    "split sum": (lambda x: x.square().sum() + x.std(), (100_003,)),
    "views": (lambda x: F.pad(torch.cat([x.flip(1), x.roll(3, 1) * 2], 1), (2, 3))[::2], (9, 21)),
    "extremes": (
        lambda x: (x.max(1).values, x.argmin(0), x.T.argmax(), x.T[1:].argmax(1)),
        (40, 70),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_results_and_gradients(case):
    function, *shapes = CASES[case]
    check(compiled(function), *(random(*shape) for shape in shapes), grad=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_other_floating_dtypes(dtype):
    check(compiled(lambda x: (x * 0.1).exp().log_softmax(1)), random(5, 77, dtype=dtype))


def test_float32_steps_keep_their_rounding_beside_float64():
    need(torch.float64)
    check(
        compiled(lambda x, y: (x + 1e-9 - x).double() * 1e9 + y),
        random(9) + 9,
        random(9, dtype=torch.float64),
        exact=True,
    )


def test_integers_wrap_and_divide_as_in_eager():
    def function(a, b):
        big = torch.arange(35, device=a.device) * 2**31 - 2**35
        return (a * 77) // 3, b % -4 + (b >> 1), (b < 0) ^ a.bool(), big // 7 % -5, (b**3).sum()

    check(compiled(function), random(35, dtype=torch.uint8), random(35, dtype=torch.int64))


def test_a_long_sum_keeps_its_small_terms():
    sums = torch.compile(lambda x: x.sum(1))(torch.full((64, 500_000), 0.1, device="ocl"))
    torch.testing.assert_close(sums.cpu(), torch.full((64,), 50_000.0))


def test_a_short_sum_of_columns_is_not_split_by_the_warps_size():
    check(compiled(lambda x: x.exp().softmax(1).sum(0)), random(64, 1000))


def test_nan_and_infinity_reach_the_results():
    x = random(4, 5000)
    x[0, 4999], x[1, 7], x[2] = torch.nan, torch.inf, -torch.inf
    check(compiled(lambda x: (x.sum(1), x.amax(1), x.argmax(1), x.relu())), x)


def test_dynamic_shapes_compile_once():
    function = compiled(lambda x, w: (F.layer_norm(x, w.shape, w) / x.size(1)).sum(1), dynamic=True)
    check(function, random(3, 50, 70), random(70), grad=True)
    before = torch.ocl.kernel_cache_stats()
    with torch.compiler.set_stance("fail_on_recompile"):
        for shape in [(2, 9, 3), (5, 33, 257), (7, 2, 64)]:
            check(function, random(*shape), random(shape[-1]), grad=True)
    assert torch.ocl.kernel_cache_stats()["builds"] == before["builds"]


def test_indexing_and_mutation():
    def function(table, places, cache):
        rows = F.embedding(places, table)
        cache[places[:3] - 20] = rows[:3] * 2
        return rows.gather(1, places[:, None].expand(-1, 5)) + table[:, 0].sum(), cache

    check(compiled(function), random(20, 33), torch.randperm(20)[:11], random(20, 33))


def test_a_bad_index_raises_and_spares_memory():
    @torch.compile
    def put(table, places):
        table[places] = 1.0

    whole = torch.zeros(3, 4, device="ocl")
    put(whole[1], torch.tensor([1, 4], device="ocl"))
    assert "index 4 is out of bounds" in message_of(RuntimeError, torch.ocl.synchronize)
    assert whole.tolist() == [[0] * 4, [0, 1, 0, 0], [0] * 4]


def test_dropout_has_one_mask_for_both_passes_and_follows_the_seed():
    drop = torch.compile(lambda x: F.dropout(x, 0.25))
    x = torch.ones(301, 333, device="ocl", requires_grad=True)
    first = drop(x)
    first.backward(torch.ones_like(x))
    assert x.grad.equal(first)
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert not drop(x).equal(first)
    torch.manual_seed(0)
    assert drop(x).equal(first)


def test_random_numbers_do_not_depend_on_their_kernel():
    def draw(view):
        torch.manual_seed(1)
        return torch.compile(lambda x: view(torch.rand_like(x)) + view(x))(
            torch.zeros(9, 35, device="ocl")
        )

    assert draw(lambda t: t[:, 3:].flip(0)).equal(draw(lambda t: t)[:, 3:].flip(0))


def test_normal_numbers_and_integers():
    @torch.compile
    def draw():
        return torch.randn(100_000, device="ocl"), torch.randint(-3, 4, (7000,), device="ocl")

    normal, whole = (t.cpu() for t in draw())
    assert (normal.mean().item(), normal.std().item()) == pytest.approx((0, 1), abs=0.02)
    assert (whole + 3).bincount().tolist() == pytest.approx([1000] * 7, abs=150)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_an_accumulated_result_keeps_its_memory(dtype):
    def function(x, y, i):
        return torch.zeros_like(x).index_put((i,), y, accumulate=True) + x, y * x

    check(compiled(function), *random(2, 16, 33, dtype=dtype), torch.randint(16, (16,)))


def test_the_gradient_of_indexed_rows():
    function = compiled(lambda x, w, i: ((x @ w).relu() @ w)[i].square().sum())
    check(function, random(16, 33), random(33, 33), torch.randint(16, (16,)), grad=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_steps_of_an_index_do_not_overflow(dynamic):
    def function(x):
        i = torch.arange(len(x), device=x.device)
        return x[i * 100003 % len(x)], i**2 % 1000, x[i * i // len(x)]

    function = compiled(function, dynamic=dynamic)
    for size in [100, 70001][1 - dynamic :]:
        check(function, torch.arange(float(size)))


@pytest.mark.parametrize(
    "view", [lambda x: x[1:2].expand_as(x), lambda x: x.view(-1)[:17].unfold(0, 9, 1)]
)
@pytest.mark.parametrize("accumulate", [False, True])
def test_writing_to_a_copy_of_a_view_that_repeats_elements(view, accumulate):
    def put(x, places):
        return view(x @ x).index_put((places,), x[:2], accumulate) @ x

    check(compiled(put), random(9, 9), torch.tensor([5, 2]))


def shift(x, _places):
    x[1:] = x[:-1].clone()


def turn_a_row(x, _places):
    x[3] = x[:, 5].clone()


def transpose(x, _places):
    x.copy_(x.T.clone())


def put_and_transpose(x, places):
    x.index_put_((places,), x.sin(), accumulate=True).copy_(x.T.clone())


def shift_and_scale(x, _places):
    x[:, 1:] = x[:, :-1] * 2


def put_itself(x, places):
    x.index_put_((places,), x.clone(), accumulate=True)


def change_twice(x, places):
    before = x.index_put_((places,), x.sin(), accumulate=True) + 1
    return (before + x[1].copy_(before[0]))[places]


@pytest.mark.parametrize(
    "change",
    [shift, shift_and_scale, turn_a_row, transpose, put_and_transpose, put_itself, change_twice],
)
def test_changing_an_input_that_is_also_read(change):
    def step(x, places):
        result = change(x, places)
        return x if result is None else x + result

    check(compiled(step), random(300, 300), torch.randint(300, (300,)))


def test_a_negated_value_that_outlives_a_reduction():
    def gated(x):
        gate = x.sum(1, keepdim=True).sigmoid()
        return (x * gate).amax(1, keepdim=True) * gate

    check(compiled(gated), random(33, 33))


def test_a_gradient_that_needs_an_input_as_it_was_between_two_changes():
    def step(x, places):
        state = step.state[x.device.type]
        first = x + state.index_put_((places,), x.detach(), accumulate=True)
        state[1].copy_(x.detach()[0])
        return (first * x).sin()

    step.state = {"cpu": torch.ones(9, 9).double(), "ocl": torch.ones(9, 9, device="ocl")}
    check(compiled(step), random(9, 9), torch.tensor([1, 0, 4, 1, 2, 8, 7, 7, 3]), grad=True)


def test_a_backward_pass_leaves_a_changed_input_alone():
    def step(x, places, state):
        return (x * (x + state.index_put_((places,), x.detach(), accumulate=True))).tanh()

    x, places, states = random(9, 9), torch.randint(9, (9,)), []
    for device in ("cpu", "ocl"):
        states.append(torch.ones(9, 9, device=device))
        leaf = x.to(device, copy=True).requires_grad_()
        compiled(step)(leaf, places.to(device), states[-1]).sum().backward()
    torch.testing.assert_close(states[1].cpu(), states[0])


def test_integer_division_by_zero_raises_unless_it_is_padding():
    def divide(x, y):
        ramp = 13 - torch.arange(13, device=x.device)
        return torch.nn.functional.pad(x // y + x % y + x.fmod(ramp), (2, 2))

    x, y = torch.arange(13), torch.arange(13) + 1
    function = compiled(divide)
    assert function(x.to("ocl"), y.to("ocl")).cpu().equal(divide(x, y))
    spoilt = function(x.to("ocl"), (y - 13).to("ocl"))
    assert "ZeroDivisionError" in message_of(RuntimeError, spoilt.cpu)


@pytest.mark.parametrize(
    "current, entered",
    [
        (torch.accelerator.current_stream, lambda stream: stream),
        (torch.ocl.current_stream, torch.ocl.stream),
    ],
    ids=["generic", "ours"],
)
def test_streams(current, entered):
    side = torch.ocl.Stream()

    def work(x):
        main = current()
        side.wait_stream(main)
        with entered(side):
            y = x @ x
        main.wait_stream(side)
        return y + 1

    assert torch.compile(work)(torch.ones(2, 2, device="ocl")).tolist() == [[3, 3], [3, 3]]


@pytest.mark.sample(2)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64, torch.uint8], ids=str)
def test_one_graph_takes_tensors_at_any_offset(dtype):
    def update(x, y):
        y += x * 2
        return (x + y).amax(1)

    on_device = torch.compile(update, fullgraph=True)
    want = torch.randint(9, (2, 1000)).to(dtype)
    got = want.to("ocl")
    for first, second in (0, 0), (1, 0), (0, 3), (4, 8), (2, 2):
        results = [
            function(t[0, first:][:960].view(10, 96), t[1, second:][:960].view(10, 96))
            for function, t in ((on_device, got), (update, want))
        ]
        assert torch.equal(results[0].cpu(), results[1])
        assert torch.equal(got.cpu(), want)
