import pytest
import torch
import torch.nn.functional as F
from expecttest import assert_expected_inline
from helpers import check, message_of, random


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_index_select(dim, dtype):
    x = random(35, 9, 70, dtype=dtype).transpose(0, 1)
    check(lambda x, index: x.index_select(dim, index), x, torch.randint(9, (100,))[::2], grad=True)


@pytest.mark.parametrize("options", [{}, {"padding_idx": 2}, {"scale_grad_by_freq": True}])
def test_embedding_counts_every_repeated_index(options):
    tokens = torch.randint(5, (40, 100), dtype=torch.int32)
    check(lambda w, tokens: F.embedding(tokens, w, **options), random(700, 37), tokens, grad=True)


def test_embedding_with_a_largest_norm():
    check(
        lambda w, i: (F.embedding(i, w, max_norm=4), w), random(9, 16), torch.tensor([1, 5, 1, 8])
    )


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
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds for a dimension of size 8"):
        use(x, torch.tensor([3, bad], device="ocl")).cpu()
    check(use, x.cpu(), torch.tensor([3, 7]))


def test_bad_index_reaches_an_event():
    torch.ones(3, device="ocl").index_select(0, torch.tensor([3], device="ocl"))
    event = torch.ocl.current_stream().record_event()
    assert_expected_inline(
        message_of(IndexError, event.synchronize),
        """index 3 is out of bounds for a dimension of size 3. An earlier operator on ocl:0 met it and skipped it, so that operator's result is not valid.""",
    )
