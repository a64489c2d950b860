"""OpInfo's pointwise and reduction entries under torch.compile, against eager."""

import random

import pytest
import torch
from comparison import assert_as_good, gradients, in_float64, placed
from helpers import need
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, ReductionOpInfo, UnaryUfuncInfo
from torch.utils._pytree import tree_leaves

pytestmark = pytest.mark.filterwarnings("error:torch.compile cannot generate")

SAMPLES = 4
OTHER_ENTRIES = """addcdiv addcmul aminmax clamp lerp log_softmax logsumexp masked_fill max min norm
    softmax std_mean var_mean where nn.functional.gelu nn.functional.layer_norm"""
OPS = [
    op
    for op in op_db
    if isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo | ReductionOpInfo)
    or op.name in OTHER_ENTRIES.split()
    if not op.name.startswith("jiterator")
]


def cases(*dtypes):
    return [
        pytest.param(op, dtype, id=f"{op.full_name}-{str(dtype)[6:]}")
        for op in OPS
        for dtype in dtypes
        if dtype in op.supported_dtypes("cpu")
    ]


@torch._inductor.config.patch(fallback_random=True)  # so that rrelu draws eager's numbers
def compare(op, dtype, grad):
    """Several samples make one graph, as compiling takes far longer than running."""
    need(dtype)
    samples = list(op.sample_inputs("cpu", dtype, grad))
    samples = random.Random(0).sample(samples, min(SAMPLES, len(samples)))

    def call(inputs):
        return [op.op(first, *rest, **named) for first, rest, named in inputs]

    def evaluate(function, device, convert=lambda tensor: tensor):
        inputs = placed([(s.input, s.args, s.kwargs) for s in samples], device, convert)
        results = tree_leaves(function(inputs))
        return results + (gradients(results, inputs) if grad else [])

    torch.compiler.reset()
    want = [t.cpu() if isinstance(t, torch.Tensor) else t for t in evaluate(call, "ocl")]
    got = evaluate(torch.compile(call), "ocl")
    assert_as_good(got, want, lambda: evaluate(call, "cpu", in_float64))


@pytest.mark.sample(100)
@pytest.mark.parametrize("op, dtype", cases(torch.float32))
def test_compiled_float32(op, dtype):
    compare(op, dtype, op.supports_autograd and dtype in op.supported_backward_dtypes("cpu"))


@pytest.mark.once
@pytest.mark.sample(250)
@pytest.mark.parametrize("op, dtype", cases(torch.float16, torch.int64, torch.uint8, torch.bool))
def test_compiled_dtype(op, dtype):
    compare(op, dtype, grad=False)
