import torch
from expecttest import assert_expected_inline
from helpers import message_of


def test_what_pytorch_computes_through_host_pointers_is_refused():
    x = torch.ones(8, device="ocl")
    assert_expected_inline(
        message_of(NotImplementedError, torch.choose_qparams_optimized, x, 8, 4, 0.1, 8),
        """PyTorch's aten::choose_qparams_optimized takes only CPU tensors. Call .cpu() first.""",
    )
    assert "only CPU" in message_of(NotImplementedError, torch._saturate_weight_to_fp16, x[None])
