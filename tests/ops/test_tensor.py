import torch
from expecttest import assert_expected_inline
from helpers import message_of


def test_an_assertion_raises_its_message_later():
    torch._assert_async(torch.ones((), device="ocl"), "never")
    torch._assert_async(torch.zeros((), device="ocl"), "the loss diverged")
    assert_expected_inline(
        message_of(RuntimeError, torch.ocl.synchronize),
        """the loss diverged (found by an earlier operator on ocl:0, whose result is not valid)""",
    )


def test_a_shape_that_pytorch_reads_on_the_host_is_fetched():
    x, shape = torch.arange(6, device="ocl"), torch.tensor([3, 2], device="ocl")
    assert torch._reshape_from_tensor(x, shape).tolist() == [[0, 1], [2, 3], [4, 5]]
