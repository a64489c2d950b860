import pytest
import torch
import torch.nn.functional as F
from helpers import check, laid_out, random, shapes
from hypothesis import given
from hypothesis import strategies as st


@pytest.mark.parametrize("options", [{}, {"padding_idx": 2}, {"scale_grad_by_freq": True}])
def test_embedding_counts_every_repeated_index(options):
    tokens = torch.randint(5, (40, 100), dtype=torch.int32)
    check(lambda w, tokens: F.embedding(tokens, w, **options), random(700, 37), tokens, grad=True)


def test_embedding_with_a_largest_norm():
    check(
        lambda w, i: (F.embedding(i, w, max_norm=4), w), random(9, 16), torch.tensor([1, 5, 1, 8])
    )


REDUCTIONS = ["sum", "prod", "amax", "amin", "mean"]


@given(st.data(), shapes(40_000).filter(len), st.sampled_from(REDUCTIONS), st.booleans())
def test_reductions_count_every_collision(data, shape, how, include_self):
    dim = data.draw(st.integers(0, len(shape) - 1))
    x, source = (data.draw(laid_out(shape, torch.int64)) for _ in range(2))
    index = torch.randint(data.draw(st.sampled_from([1, shape[dim]])), shape)
    check(
        lambda x, i, s: x.scatter_reduce(dim, i, s, how, include_self=include_self),
        x,
        index,
        source,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("trailing", [(), (6,)])
def test_accumulating_into_few_places(dtype, trailing):
    rows, columns = torch.randint(-3, 3, (2, 70, 90))
    x, values = random(4, 3, *trailing, dtype=dtype), random(70, 90, *trailing, dtype=dtype)
    check(lambda x, v, *at: x[1:].index_put_(at, v, accumulate=True), x, values, rows, columns)


def test_the_last_value_wins_when_deterministic():
    index, values = torch.randint(50, (40, 500)), random(40, 500)
    last = torch.zeros(50).index_put_((index,), torch.arange(20_000.0).view(40, 500))
    want = values.take(last.long())
    index, values, blank = index.to("ocl"), values.to("ocl"), torch.zeros(50, device="ocl")
    torch.use_deterministic_algorithms(True)
    try:
        assert blank.index_put((index,), values).cpu().equal(want)
        assert blank.scatter(0, index.flatten(), values.flatten()).cpu().equal(want)
        assert blank.index_copy(0, index.flatten(), values.flatten()).cpu().equal(want)
        first, second = (blank.put(index, values, accumulate=True) for _ in range(2))
        assert first.equal(second)
    finally:
        torch.use_deterministic_algorithms(False)


def test_accumulating_into_halves_touches_only_its_places():
    packed = torch.full((4, 4), 0x7C01, dtype=torch.int16, device="ocl")  # a signalling NaN
    column, places = packed.view(torch.float16)[:, 0].zero_(), torch.tensor([1, 1], device="ocl")
    assert column.index_add_(0, places, column.new_ones(2)).tolist() == [0, 2, 0, 0]
    assert packed[:, 1:].eq(0x7C01).all()
    table = torch.zeros(4096, 1024, dtype=torch.bfloat16, device="ocl")
    torch.ocl.reset_peak_memory_stats()
    table.index_add_(0, places, table.new_ones(2, 1024))
    assert torch.ocl.max_memory_allocated() - torch.ocl.memory_allocated() < 2**20
    assert table.sum().item() == 2048
