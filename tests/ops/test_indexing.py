import pytest
import torch
import torch.nn.functional as F
from expecttest import assert_expected_inline
from helpers import check, laid_out, message_of, random, shapes
from hypothesis import given
from hypothesis import strategies as st


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_index_select(dim, dtype):
    x = random(35, 9, 70, dtype=dtype).transpose(0, 1)
    check(lambda x, index: x.index_select(dim, index), x, torch.randint(9, (100,))[::2], grad=True)


def test_gather_and_scatter():
    x, index = random(30, 500), torch.rand(20, 500).argsort(1)[:, :400]
    check(lambda x, i: (x.gather(1, i), x.scatter(1, i, -x), x.scatter(1, i, 7)), x, index)


@pytest.mark.parametrize("bad", [8, -1, 2**40])
@pytest.mark.parametrize(
    "use",
    [
        lambda x, i: F.embedding(i, x),
        lambda x, i: x.index_add(0, i, x[:2]),
        lambda x, i: x.gather(0, i[:, None]),
        lambda x, i: x.scatter(0, i[:, None], 1),
        lambda x, i: F.nll_loss(x[:2], i),
    ],
)
def test_bad_index_raises_and_the_device_carries_on(use, bad):
    x = torch.ones(8, 8, device="ocl")
    with pytest.raises(
        RuntimeError, match=f"index {bad} is out of bounds for a dimension of size 8"
    ):
        use(x, torch.tensor([3, bad], device="ocl")).cpu()
    check(use, x.cpu(), torch.tensor([3, 7]))


def test_bad_index_reaches_an_event():
    torch.ones(3, device="ocl").index_select(0, torch.tensor([3], device="ocl"))
    event = torch.ocl.current_stream().record_event()
    assert_expected_inline(
        message_of(RuntimeError, event.synchronize),
        """index 3 is out of bounds for a dimension of size 3. An earlier operator on ocl:0 met it and skipped it, so that operator's result is not valid.""",
    )


@given(
    st.data(), shapes().filter(len), st.sampled_from([torch.float32, torch.int8, torch.complex128])
)
def test_any_layout(data, shape, dtype):
    dim = data.draw(st.integers(0, len(shape) - 1))
    x, source = (data.draw(laid_out(shape, dtype)) for _ in range(2))
    order = torch.rand(shape).argsort(dim)
    picks = torch.randint(-shape[dim], shape[dim], (2, 3))
    check(lambda x, i, s: (x.gather(dim, i), x.scatter(dim, i, s)), x, order, source, exact=True)
    check(lambda x, i: (x[(*[slice(None)] * dim, i)], x.take(i), x.flip(dim)), x, picks, exact=True)


def test_indices_that_lie_apart():
    x, index = random(5, 6, 7, 8), torch.randint(5, (9, 3))
    check(lambda x, i: x[i, :, i + 1], x, index, grad=True)
    check(lambda x, i: x[:, x[0, :, :, 0] > 0, i[0, 0]], x, index, grad=True)


@pytest.mark.parametrize("bad", [8, -9])
@pytest.mark.parametrize(
    "use",
    [
        lambda x, i: x[i],
        lambda x, i: x.index_put_((i,), x.new_ones(())),
        lambda x, i: x.index_put_((i.repeat(50, 2),), x.new_ones(()), accumulate=True),
        lambda x, i: x.index_fill_(0, i, 1),
        lambda x, i: x.put_(i, x.new_ones(2)),
        lambda x, i: x.scatter_add_(0, i, x.new_ones(2)),
        lambda x, i: F.embedding_bag(i[None], x[:, None]),
        lambda x, i: F.max_unpool1d(x[None, :2].clone(), i[None], 4),
    ],
)
def test_bad_index_touches_nothing_outside(use, bad):
    base = torch.zeros(30, device="ocl")
    with pytest.raises(RuntimeError, match=f"index {bad} is out of bounds"):
        use(base[10:18], torch.tensor([3, bad], device="ocl")).cpu()
    assert set(base.nonzero().flatten().tolist()) <= {13}
