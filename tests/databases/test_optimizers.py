"""Every dense optimizer of PyTorch's database, in each implementation, against the CPU's loop."""

import pytest
import torch
from comparison import assert_as_good
from torch.testing._internal.common_optimizers import optim_db

CASES = [
    pytest.param(info, way, id=f"{info.name}-{way}")
    for info in optim_db
    if not info.only_supports_sparse_grads
    for way in ("loop", *(way for way in info.supported_impls if way != "differentiable"))
]


def train(info, options, device, wide=False):
    # Where L-BFGS stops depends on the last digits of the loss.
    dtype = torch.float64 if wide or info.step_requires_closure else torch.float32
    torch.manual_seed(1)
    weights = [torch.randn(shape).to(device, dtype).requires_grad_() for shape in [(5, 7), (3, 40)]]
    optimizer = info.optim_cls(weights, **options)

    def loss():
        optimizer.zero_grad()
        total = sum((weight - 1).square().mean() + weight.sin().mean() for weight in weights)
        total.backward()
        return total

    for _ in range(4):
        optimizer.step(loss)
    return weights


@pytest.mark.sample(4)
@pytest.mark.parametrize("info, way", CASES)
def test_optimizer(info, way):
    for sample in info.optim_inputs_func(device="cpu"):
        options = sample.kwargs
        chosen = {
            flag: flag == way for flag in ("foreach", "fused") if flag in info.supported_impls
        }
        if way == "foreach" and any(
            torch.is_tensor(x) for x in torch.utils._pytree.tree_leaves(options)
        ):
            options = torch.utils._pytree.tree_map_only(torch.Tensor, float, options)
        assert_as_good(
            train(info, options | chosen, "ocl"),
            train(info, options, "cpu"),
            lambda options=options: train(info, options, "cpu", wide=True),
        )
