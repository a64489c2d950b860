"""Every operator of OpInfo, against the CPU."""

import random

import pytest
import torch
from comparison import assert_as_good, gradients, in_float64, placed, tensors_in
from helpers import need
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

SAMPLES = 12
OPS = [op for op in op_db if not op.name.startswith("jiterator")]  # those are CUDA source
UNSPECIFIED = ("empty", "new_empty")
SEEDED = {"svd_lowrank", "pca_lowrank"}
ANY_OF_TIED_INDICES = {"topk", "kthvalue", "mode", "median", "nanmedian"}
ANY_SIGNS = {"svd", "linalg.svd", "linalg.eigh"}


def cases(*dtypes, where=lambda op, dtype: True):
    return [
        pytest.param(op, dtype, id=f"{op.full_name}-{str(dtype)[6:]}")
        for op in OPS
        for dtype in dtypes
        if dtype in op.supported_dtypes("cpu") and where(op, dtype)
    ]


def settled(op, results):
    """Without what PyTorch leaves open. tests/ops checks the rest of these results."""
    if op.name in ANY_OF_TIED_INDICES:
        return results[:1]
    if op.name == "linalg.eigh":
        values, vectors = results
        return [values, vectors * values.unsqueeze(-2) @ vectors.mH]
    if op.name in ANY_SIGNS:
        u, s, v = results
        u, vh = u[..., : s.size(-1)], (v.mH if op.name == "svd" else v)[..., : s.size(-1), :]
        return [s, u * s.unsqueeze(-2) @ vh]
    return results


class Draws(torch.utils._python_dispatch.TorchDispatchMode):
    """Notices random numbers, though OpInfo puts the generator back afterwards."""

    seen = False

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        before = torch.get_rng_state()
        result = function(*arguments, **(named or {}))
        self.seen |= not before.equal(torch.get_rng_state())
        return result


def compare(op, dtype, call, grad=False, arrange=lambda tensor: tensor):
    need(dtype.to_real())
    samples = [s for s in op.sample_inputs("cpu", dtype, grad) if not s.kwargs.get("sparse")]
    compared = 0
    for sample in random.Random(0).sample(samples, len(samples)):

        def evaluate(device, convert=arrange, sample=sample):
            given = placed((sample.input, sample.args, sample.kwargs), device, convert)
            first, rest, named = given
            if op.name == "arange":
                named["device"] = device
            result = call(first, *(sample.args if op.name == "tensor_split" else rest), **named)
            if grad:
                leaves = tree_leaves(sample.output_process_fn_grad(result))
                return gradients(leaves if op.name in ANY_SIGNS else settled(op, leaves), given)
            assert op.name == "to" or all(t.device.type == device for t in tensors_in(result))
            return settled(op, tree_leaves(result)) + tensors_in(given)

        try:
            want = evaluate("cpu")
        except (RuntimeError, TypeError, ValueError, IndexError):
            continue  # this form has no answer, as when a result cannot be stored in place
        with Draws() as draws:
            evaluate("cpu")
        values = not (draws.seen or op.name.startswith(UNSPECIFIED) or op.name in SEEDED)
        assert_as_good(evaluate("ocl"), want, lambda run=evaluate: run("cpu", in_float64), values)
        compared += 1
        if compared == SAMPLES:
            break
    if not compared:
        pytest.skip("the CPU refuses every sample in this form")


@pytest.mark.parametrize("op, dtype", cases(torch.float32))
def test_float32(op, dtype):
    compare(op, dtype, op)


DTYPES = "float64 float16 bfloat16 int64 int32 uint8 bool complex64 complex128"


@pytest.mark.sample(40)
@pytest.mark.parametrize("op, dtype", cases(*(getattr(torch, name) for name in DTYPES.split())))
def test_dtype(op, dtype):
    compare(op, dtype, op)


def differentiable(op, dtype):
    return op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")


@pytest.mark.sample(8)
@pytest.mark.parametrize("op, dtype", cases(torch.float32, torch.complex64, where=differentiable))
def test_gradient(op, dtype):
    compare(op, dtype, op, grad=True)


def with_gaps(tensor):
    if tensor.layout != torch.strided or not tensor.is_contiguous():
        return tensor
    return tensor.new_zeros(*tensor.shape, 3)[..., 1].copy_(tensor)


def reads_no_storage(op, _):
    return not op.name.startswith(("as_strided", "view", "resize"))


@pytest.mark.sample(8)
@pytest.mark.parametrize("op, dtype", cases(torch.float32, where=reads_no_storage))
def test_strided(op, dtype):
    compare(op, dtype, op, arrange=with_gaps)


@pytest.mark.sample(8)
@pytest.mark.parametrize("op, dtype", cases(torch.complex64, where=reads_no_storage))
def test_lazy_conjugate(op, dtype):
    def call(*arguments, **named):
        return op(
            *tree_map_only(torch.Tensor, lambda t: t.conj_physical().conj(), arguments), **named
        )

    compare(op, dtype, call)


@pytest.mark.sample(8)
@pytest.mark.parametrize("op, dtype", cases(torch.float32, where=lambda op, _: op.supports_out))
def test_strided_out(op, dtype):
    def call(*arguments, **named):
        result = op(*arguments, **named)
        outs = [
            torch.zeros_like(t, memory_format=torch.contiguous_format) for t in tensors_in(result)
        ]
        if outs[0].is_ocl:
            outs = [with_gaps(out) for out in outs]
        op(*arguments, **named, out=outs[0] if isinstance(result, torch.Tensor) else tuple(outs))
        return outs

    compare(op, dtype, call)


@pytest.mark.sample(8)
@pytest.mark.parametrize("op, dtype", cases(torch.float32, where=lambda op, _: op.inplace_variant))
def test_in_place(op, dtype):
    compare(op, dtype, op.inplace_variant)


@pytest.mark.parametrize(
    "op", [pytest.param(op, id=op.full_name) for op in OPS if op.error_inputs_func]
)
def test_errors(op, allow_fallback):
    for bad in op.error_inputs("ocl"):
        sample = bad.sample_input
        with pytest.raises(bad.error_type, match=bad.error_regex or None):
            op(sample.input, *sample.args, **sample.kwargs)
            torch.ocl.synchronize()
