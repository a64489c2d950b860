"""PyTorch's own samples for each operator that runs on the device, against the CPU."""

import itertools

import pytest
import torch
from helpers import to_device
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

WITH_BACKWARD = """
    add sub rsub mul div neg abs exp log sqrt rsqrt tanh sigmoid addcmul addcdiv lerp clamp where
    sum mean amax amin var std cat index_select index_add mm addmm bmm baddbmm addmv dot matmul
    softmax log_softmax native_batch_norm native_layer_norm masked_fill tril triu maximum minimum
    nn.functional.relu nn.functional.gelu nn.functional.silu nn.functional.leaky_relu
    nn.functional.hardtanh nn.functional.embedding nn.functional.conv2d nn.functional.max_pool2d
    nn.functional.batch_norm nn.functional.rms_norm nn.functional.nll_loss nn.functional.mse_loss
""".split()  # noqa: SIM905
FORWARD = """
    eq ne lt le gt ge any all argmax argmin max min prod fill pow reciprocal sign ceil floor trunc
    remainder fmod floor_divide expm1 log2 log10 log1p sin cos erf logical_not logical_and
    logical_or logical_xor isnan isposinf isneginf equal gather nonzero masked_select
    linalg.vector_norm nn.functional.cross_entropy
""".split()  # noqa: SIM905
ON_INTEGERS = "bitwise_not bitwise_and bitwise_or bitwise_xor pow div remainder".split()  # noqa: SIM905
SAMPLES = 25

CASES = [
    pytest.param(op, dtype, grad, id=f"{op.full_name}-{str(dtype)[6:]}")
    for names, dtype, grad in [
        (WITH_BACKWARD, torch.float32, True),
        (FORWARD, torch.float32, False),
        (ON_INTEGERS, torch.int64, False),
    ]
    for op in op_db
    if op.name in names and dtype in op.supported_dtypes("cpu")
]


def evaluate(op, sample, move, grad):
    def place(value):
        return (
            move(value.detach()).requires_grad_(value.requires_grad)
            if torch.is_tensor(value)
            else value
        )

    first, rest, named = given = tree_map(place, (sample.input, sample.args, sample.kwargs))
    results = tree_leaves(op(first, *rest, **named))
    inputs = [t for t in tree_leaves(given) if torch.is_tensor(t) and t.requires_grad]
    if grad and inputs and results[0].requires_grad:
        weights = torch.arange(results[0].numel()).sin().view(results[0].shape).to(results[0])
        results += torch.autograd.grad(results[0], inputs, weights, allow_unused=True)
    return results


def test_every_name_is_in_the_database():
    assert {*WITH_BACKWARD, *FORWARD, *ON_INTEGERS} == {case.values[0].name for case in CASES}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("op, dtype, grad", CASES)
def test_matches_the_cpu(op, dtype, grad):
    samples = [
        s for s in op.sample_inputs("cpu", dtype, requires_grad=grad) if not s.kwargs.get("sparse")
    ]
    assert samples
    for sample in itertools.islice(samples, 0, None, len(samples) // SAMPLES + 1):
        got, want = evaluate(op, sample, to_device, grad), evaluate(op, sample, torch.clone, grad)
        # Samples lie in [-9, 9], so sums of their products cancel from the hundreds.
        tolerance = {"rtol": 1e-4, "atol": 1e-4} if dtype.is_floating_point else {}
        torch.testing.assert_close(got, want, equal_nan=True, check_device=False, **tolerance)
