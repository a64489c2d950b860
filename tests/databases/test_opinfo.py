"""Every operator of OpInfo, against the CPU."""

import random
from fnmatch import fnmatchcase
from unittest import mock

import pytest
import torch
from comparison import (
    assert_as_good,
    assert_drawn_alike,
    gradients,
    in_float64,
    placed,
    tensors_in,
    waves_like,
)
from helpers import inexact, need
from torch.autograd import forward_ad
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

SAMPLES, FEW_SAMPLES = 12, 4
OPS = [op for op in op_db if not op.name.startswith("jiterator")]  # those are CUDA source
UNSPECIFIED = ("empty", "new_empty")
SEEDED = {"svd_lowrank", "pca_lowrank"}
ANY_OF_TIED_INDICES = {"topk", "kthvalue", "mode", "median", "nanmedian"}
ANY_SIGNS = {"svd", "linalg.svd", "linalg.eigh"}
ANY_ORDER = {"linalg.eig", "linalg.eigvals"}


def cases(*dtypes, where=lambda op, dtype: True, but=""):
    """`but` has patterns for the operators that have no such result on the CPU either."""
    return [
        pytest.param(op, dtype, id=f"{op.full_name}-{str(dtype)[6:]}")
        for op in OPS
        if not any(fnmatchcase(op.full_name, pattern) for pattern in but.split())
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
    if op.name in ANY_ORDER:
        values = results[0]
        order = (values.real + values.imag / 3).argsort()  # which parts conjugate pairs too
        if op.name == "linalg.eigvals":
            return [values.gather(-1, order)]
        return [values.gather(-1, order), results[1].abs().take_along_dim(order.unsqueeze(-2), -1)]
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


def compare(op, dtype, call, derive=None, arrange=lambda tensor: tensor, count=SAMPLES):
    """`derive` takes a function of the inputs, and the inputs, and gives derivatives to compare."""
    need(dtype.to_real())
    samples = list(op.sample_inputs("cpu", dtype, bool(derive)))
    compared, results, refusals, drawn = 0, 0, [], []
    for sample in random.Random(0).sample(samples, len(samples)):

        def evaluate(device, convert=lambda tensor: tensor, sample=sample):
            given = placed((sample.input, sample.args, sample.kwargs), device, convert)

            def apply(inputs):
                first, rest, named = inputs
                named = named | {"device": device} if op.name == "arange" else named
                return call(first, *(sample.args if op.name == "tensor_split" else rest), **named)

            def differentiated(inputs):
                leaves = tree_leaves(sample.output_process_fn_grad(apply(inputs)))
                return leaves if op.name in ANY_SIGNS else settled(op, leaves)

            if derive:
                return derive(differentiated, given)
            result = apply(given)
            assert op.name == "to" or all(t.device.type == device for t in tensors_in(result))
            return settled(op, tree_leaves(result)) + tensors_in(given)

        try:
            want = evaluate("cpu")
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            # This form has no answer, as when a result cannot be stored in place.
            refusals.append(str(error).partition("\n")[0])
            with pytest.raises(type(error)):
                evaluate("ocl", arrange)
                torch.ocl.synchronize()
                pytest.fail(f"only the CPU refuses: {error}")
            continue
        with Draws() as draws:
            evaluate("cpu")
        values = not (draws.seen or op.name.startswith(UNSPECIFIED) or op.name in SEEDED)
        got = evaluate("ocl", arrange)
        assert_as_good(got, want, lambda run=evaluate: run("cpu", in_float64), values)
        compared, results = compared + 1, results + len(want)
        if draws.seen and op.name not in SEEDED and want:
            drawn.append((sum(t.numel() for t in tensors_in(want)), evaluate))
        if compared == count:
            break
    assert compared, f"both devices refuse every sample: {set(refusals)}"
    assert results, "no sample has a result to compare"
    if drawn:
        with mock.patch("torch.manual_seed"):  # with which OpInfo fixes the seed
            assert_drawn_alike(max(drawn, key=lambda pair: pair[0])[1])


@pytest.mark.sample(6)
@pytest.mark.parametrize("op, dtype", cases(torch.float32))
def test_float32(op, dtype):
    compare(op, dtype, op)


DTYPES = "float64 float16 bfloat16 int64 int32 uint8 bool complex64 complex128"


@pytest.mark.once
@pytest.mark.sample(100)
@pytest.mark.parametrize("op, dtype", cases(*(getattr(torch, name) for name in DTYPES.split())))
def test_dtype(op, dtype):
    compare(op, dtype, op)


def differentiable(op, dtype):
    return op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")


def backward(function, inputs):
    return gradients(function(inputs), inputs)


@pytest.mark.sample(32)
@pytest.mark.parametrize("op, dtype", cases(torch.float32, torch.complex64, where=differentiable))
def test_gradient(op, dtype):
    compare(op, dtype, op, backward)


def forward_mode(function, inputs):
    def dual(tensor):
        wanted = tensor.requires_grad
        return forward_ad.make_dual(tensor.detach(), waves_like(tensor)) if wanted else tensor

    with forward_ad.dual_level():
        results = tensors_in(function(tree_map_only(torch.Tensor, dual, inputs)))
        tangents = [forward_ad.unpack_dual(result).tangent for result in results]
        return [tangent.clone() for tangent in tangents if tangent is not None]


def second_order(function, inputs):
    results = [result.square() for result in tensors_in(function(inputs)) if result.requires_grad]
    return gradients(gradients(results, inputs, create_graph=True), inputs)


NO_SECOND_ORDER = """angle bernoulli ceil chalf div.*[cr]_rounding fill floor normal normal.number_mean
    max_pool2d_with_indices_backward nn.functional.ctc_loss round* *.scaled_dot_product_attention
    sgn sign sparse.sampled_addmm trunc zero_"""


def declares(*flags):
    return lambda op, dtype: differentiable(op, dtype) and all(getattr(op, flag) for flag in flags)


@pytest.mark.once
@pytest.mark.sample(100)
@pytest.mark.parametrize("op, dtype", cases(torch.float32, where=declares("supports_forward_ad")))
def test_forward_mode(op, dtype):
    compare(op, dtype, op, forward_mode, count=FEW_SAMPLES)


@pytest.mark.once
@pytest.mark.sample(100)
@pytest.mark.parametrize(
    "op, dtype", cases(torch.float32, where=declares("supports_gradgrad"), but=NO_SECOND_ORDER)
)
def test_second_order(op, dtype):
    compare(op, dtype, op, second_order, count=FEW_SAMPLES)


@pytest.mark.once
@pytest.mark.sample(100)
@pytest.mark.parametrize(
    "op, dtype", cases(torch.float32, where=declares("check_batched_grad"), but="sparse.*")
)
def test_batched_gradient(op, dtype):
    def derive(function, inputs):
        results = [result for result in tensors_in(function(inputs)) if result.requires_grad]
        leaves = [tensor for tensor in tensors_in(inputs) if tensor.requires_grad]
        if not results:
            return []
        weights = [torch.stack([waves_like(result), -2 * waves_like(result)]) for result in results]
        return torch.autograd.grad(
            results, leaves, weights, allow_unused=True, is_grads_batched=True
        )

    compare(op, dtype, op, derive, count=FEW_SAMPLES)


NO_VMAP = """_batch_norm_with_update _chunk_cat allclose broadcast_shapes column_stack empty
    empty_permuted empty_strided equal eye histogramdd item nn.functional.rrelu nonzero
    normal.number_mean randint randn scalar_tensor signal.windows.* sparse.* to_sparse unique
    unique_consecutive"""


def takes_tensors(op, dtype):
    """And reads them only through their strides."""
    return reads_no_storage(op, dtype) and not op.is_factory_function


def reads_no_storage(op, _):
    return not op.name.startswith(("as_strided", "view", "resize"))


@pytest.mark.once
@pytest.mark.sample(100)
@pytest.mark.parametrize("op, dtype", cases(torch.float32, where=takes_tensors, but=NO_VMAP))
def test_vmap(op, dtype):
    def call(first, *rest, **named):
        def one(x):
            return op(x, *rest, **named)

        batch = tree_map_only(
            torch.Tensor, lambda x: torch.stack([x, x * 0.5 if inexact(x) else x]), first
        )
        return torch.vmap(one, randomness="different")(batch)

    compare(op, dtype, call, count=FEW_SAMPLES)


def with_gaps(tensor):
    if tensor.layout != torch.strided or not tensor.is_contiguous():
        return tensor
    return tensor.new_zeros(*tensor.shape, 3)[..., 1].copy_(tensor)


@pytest.mark.sample(32)
@pytest.mark.parametrize("op, dtype", cases(torch.float32, where=reads_no_storage))
def test_strided(op, dtype):
    compare(op, dtype, op, arrange=with_gaps)


@pytest.mark.sample(32)
@pytest.mark.parametrize("op, dtype", cases(torch.complex64, where=reads_no_storage))
def test_lazy_conjugate(op, dtype):
    def call(*arguments, **named):
        return op(
            *tree_map_only(torch.Tensor, lambda t: t.conj_physical().conj(), arguments), **named
        )

    compare(op, dtype, call)


NO_OUT = "_batch_norm_with_update equal histogramdd"


@pytest.mark.sample(32)
@pytest.mark.parametrize(
    "op, dtype", cases(torch.float32, where=lambda op, _: op.supports_out, but=NO_OUT)
)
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


@pytest.mark.sample(32)
@pytest.mark.parametrize(
    "op, dtype", cases(torch.float32, where=lambda op, _: op.inplace_variant, but="float_power")
)
def test_in_place(op, dtype):
    compare(op, dtype, op.inplace_variant)


# OpInfo expects these to refuse a Python number, but they take one, on the CPU too.
TAKE_NUMBERS = {"clamp_max", "clamp_min", "__rmod__", "__rpow__", "__rsub__"}


@pytest.mark.sample(6)
@pytest.mark.parametrize(
    "op",
    [op for op in OPS if op.error_inputs_func and op.name not in TAKE_NUMBERS],
    ids=lambda op: op.full_name,
)
def test_errors(op, allow_fallback):
    for bad in op.error_inputs("ocl"):
        sample = bad.sample_input
        with pytest.raises(bad.error_type, match=bad.error_regex or None):
            op(sample.input, *sample.args, **sample.kwargs)
            torch.ocl.synchronize()
