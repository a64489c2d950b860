"""Each matrix recipe, emulated, and the device's own, under the kernels that use them."""

import math
import re
from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from helpers import among_nans, assert_matches, check, random

from _torch_ocl_workloads.checks import attention as forms
from _torch_ocl_workloads.measure import difference
from _torch_ocl_workloads.workload import both_ways, forward
from torch_ocl import _C

attend = F.scaled_dot_product_attention
slow, sample = pytest.mark.slow, pytest.mark.sample
f16, bf16 = torch.float16, torch.bfloat16
USUAL = {
    "dot2": f16,
    "wmma11": f16,
    "wmma12": bf16,
    "mfma": bf16,
    "xmx8": f16,
    "xmx8_unpaired": bf16,
    "xmx16": bf16,
    "mma": f16,
}
OTHER = [(name, f16 if dtype == bf16 else bf16) for name, dtype in USUAL.items() if name != "dot2"]
OWN = [("own", dtype) for dtype in (f16, bf16) if _C.matrix_recipe(0, dtype)[0] != "portable"]

pytestmark = pytest.mark.skipif(
    torch.ocl.get_device_properties().schedule != "gpu", reason="only that schedule has recipes"
)


def name_of(pair):
    return f"{pair[0]}-{str(pair[1])[6:]}"


@pytest.fixture(
    params=[*OWN, *USUAL.items(), *(pytest.param(pair, marks=slow) for pair in OTHER)], ids=name_of
)
def dtype(request, monkeypatch):
    recipe, dtype = request.param
    if recipe == "own":
        recipe = _C.matrix_recipe(0, dtype)[0]
    else:
        monkeypatch.setenv("TORCH_OCL_EMULATE_MATRIX", recipe)
    _C.take_choices()
    yield dtype
    assert any(key.endswith(f" {recipe}") for key in _C.take_choices())


def matrix(batch, rows, columns, transposed, dtype):
    if transposed:
        return random(batch, columns, rows, dtype=dtype).mT
    return random(batch, rows, columns, dtype=dtype)


@pytest.mark.parametrize(
    "m, n, k, a_transposed, b_transposed",
    [
        (136, 152, 72, False, False),  # wide loads, along k and across it
        pytest.param(67, 45, 131, True, True, marks=sample(3)),  # loose vectors
        pytest.param(136, 264, 40, True, False, marks=slow),
        pytest.param(132, 148, 100, False, True, marks=slow),  # aligned to four
        pytest.param(132, 148, 100, True, False, marks=slow),
        pytest.param(20, 36, 2052, False, True, marks=slow),  # k is split
        pytest.param(33, 17, 5, False, False, marks=slow),
    ],
)
def test_products(dtype, m, n, k, a_transposed, b_transposed):
    a, b = matrix(2, m, k, a_transposed, dtype), matrix(2, k, n, b_transposed, dtype)
    check(lambda *all: torch.baddbmm(*all, alpha=0.5, beta=2), random(n, dtype=dtype), a, b)


@pytest.mark.parametrize(
    "channels, stride, groups, grad",
    [
        pytest.param(16, 1, 1, False, marks=sample(3)),
        pytest.param(16, 1, 1, True, marks=sample(8)),
        pytest.param(24, 2, 2, True, marks=slow),
        pytest.param(3, 2, 1, True, marks=slow),
    ],
)
def test_convolutions(dtype, channels, stride, groups, grad):
    shapes = [(2, channels, 11, 9), (40, channels // groups, 3, 3), (40,)]
    check(
        lambda *all: F.conv2d(*all, stride, 1, 1, groups),
        *(random(*shape, dtype=dtype) for shape in shapes),
        grad=grad,
    )


@sample(2)
def test_odd_rows_of_images(dtype):
    x, w = among_nans(random(3, 10, 5, 13, dtype=dtype)), random(20, 10, 3, 3, dtype=dtype)
    check(lambda x, w: F.conv2d(x, w, None, 2, 1), x, w)


@pytest.fixture
def set_precision():
    yield torch.set_float32_matmul_precision
    torch.set_float32_matmul_precision("highest")


@sample(3)
@pytest.mark.parametrize(
    "dtype",
    [*OWN[1:], *((name, bf16) for name in USUAL if name != "dot2")],
    indirect=True,
    ids=name_of,
)
def test_float32_takes_tensor_cores_only_when_allowed(dtype, set_precision):
    a, b = random(70, 90), random(90, 50)
    a[0, 0] = b[0, 0] = math.inf
    want, errors = a.double() @ b.double(), {}
    for precision in ("highest", "high", "medium"):
        set_precision(precision)
        got = (a.to("ocl") @ b.to("ocl")).cpu()
        assert torch.equal(got[0].double(), want[0]) and torch.equal(got[:, 0].double(), want[:, 0])
        errors[precision] = (got - want)[1:, 1:].norm() / want[1:, 1:].norm()
    assert errors["highest"] < 2**-21 and errors["high"] < 2**-14 < errors["medium"] < 2**-8
    # Three of its products would be no faster than one in float32.
    assert (errors["high"] == errors["highest"]) == (_C.matrix_recipe(0, dtype)[0] == "wmma11")
    set_precision("highest")
    torch.backends.cuda.matmul.allow_tf32 = True
    got = (a.to("ocl") @ b.to("ocl")).cpu()
    assert (got - want)[1:, 1:].norm() / want[1:, 1:].norm() == errors["high"]


def heads(queries, keys, width, value_width, dtype):
    shapes = [(2, queries, width), (1, keys, width), (1, keys, value_width)]
    return [random(1, *shape, dtype=dtype) for shape in shapes]


def check_attention(dtype, queries, keys, width, value_width, causal):
    """Tensor cores multiply half precision only, and the backward pass reads the stored output.

    So the gradients' reference rounds the weights and their slopes, and takes that output. The
    tolerance is then the usual one.
    """
    inputs = heads(queries, keys, width, value_width, dtype)
    moved, seed = (
        [t.to("ocl").requires_grad_() for t in inputs],
        random(1, 2, queries, value_width, dtype=dtype),
    )
    out = attend(*moved, is_causal=causal, enable_gqa=True)
    got = [out, *torch.autograd.grad(out, moved, seed.to("ocl"))]

    q, k, v, grad, stored = (t.detach().cpu().double() for t in (*inputs, seed, out))
    hidden = torch.ones(queries, keys, dtype=torch.bool).triu(1) & causal
    weights = (q @ k.mT / width**0.5).masked_fill(hidden, -math.inf).softmax(3)
    slopes = weights * (grad @ v.mT - (grad * stored).sum(3, keepdim=True))
    slopes = slopes.to(dtype).double() / width**0.5
    shared = [slopes.mT @ q, weights.to(dtype).double().mT @ grad]
    want = [weights @ v, slopes @ k, *(t.sum(1, keepdim=True) for t in shared)]
    for x, y in zip(got, want, strict=True):
        assert_matches(x, y, dtype)


@pytest.mark.parametrize(
    "dtype",
    [
        *OWN,
        *(pytest.param((name, f16), marks=sample(2)) for name in USUAL),
        *(pytest.param((name, bf16), marks=sample(6)) for name in USUAL if name != "dot2"),
    ],
    indirect=True,
    ids=name_of,
)
def test_causal_attention_of_width_64(dtype):
    check_attention(dtype, 150, 137, 64, 64, True)


@pytest.mark.parametrize(
    "queries, keys, width, value_width, causal",
    [
        pytest.param(70, 83, 24, 32, False, marks=sample(10)),
        pytest.param(33, 70, 13, 22, True, marks=slow),
        pytest.param(9, 600, 128, 128, False, marks=slow),  # the keys are split
        pytest.param(600, 20, 40, 40, False, marks=slow),  # the queries are, for the keys' gradient
        pytest.param(70, 70, 512, 512, False, marks=slow),
    ],
)
def test_attention(dtype, queries, keys, width, value_width, causal):
    check_attention(dtype, queries, keys, width, value_width, causal)


@pytest.mark.parametrize(
    "dtype, queries, width, macros",
    [
        pytest.param(("xmx8", f16), 150, 128, "1 1 1", marks=sample(8)),
        pytest.param(("xmx16", bf16), 150, 256, "1 1 1", marks=slow),
        pytest.param(("xmx16", f16), 300, 512, "1 1 0", marks=slow),  # the queries are split
    ],
    indirect=["dtype"],
)
def test_wide_heads_park_their_weights(dtype, queries, width, macros):
    check_attention(dtype, queries, 137 if width < 512 else 50, width, width, width < 512)
    names = "WIDTH", "PARKS", "FOR_KEYS", "FOR_VALUES"
    defined = (dict(re.findall(r"^#define (\w+) (.*)", s, re.M)) for _, s in _C.used_sources())
    assert f"{width} {macros}" in {" ".join(found.get(n, "") for n in names) for found in defined}


@slow
def test_attention_with_a_mask_and_dropout(dtype):
    inputs = heads(70, 32, 32, 32, dtype)
    q, k, v = (t.to("ocl").requires_grad_() for t in inputs)
    bias = random(70, 32, dtype=dtype).masked_fill(torch.rand(70, 32) < 0.2, -math.inf)

    def dropped(values):
        torch.manual_seed(1)
        return attend(q, k, values, bias.to("ocl"), 0.25, enable_gqa=True)

    kept = (dropped(torch.eye(32, dtype=dtype, device="ocl")[None, None]) != 0).cpu()
    host = [t.double().requires_grad_() for t in inputs]
    want = ((host[0] @ host[1].mT / 32**0.5 + bias).softmax(3) * kept / 0.75) @ host[2]
    out, seed = dropped(v), random(*want.shape, dtype=dtype)
    got = [out, *torch.autograd.grad(out, (q, k, v), seed.to("ocl"))]
    for x, y in zip(got, [want, *torch.autograd.grad(want, host, seed.double())], strict=True):
        assert_matches(x, y, dtype)


@sample(12)
@pytest.mark.parametrize("form", ["packed", "paged", "flex"])
def test_attention_beyond_a_dense_batch(dtype, form):
    case = {
        "packed": both_ways(partial(forms.packed, 5), (90, 2, 32), *[(90, 1, 32)] * 2),
        "paged": forward(forms.paged, (1, 20, 2, 32), *[(3, 24, 1, 32)] * 2),
        "flex": both_ways(partial(forms.flex, 32), (1, 2, 80, 32), *[(1, 1, 80, 32)] * 2),
    }[form]
    assert_as_checked(replace(case, dtype=dtype))


@slow
@pytest.mark.parametrize("dtype", [("xmx16", f16)], indirect=True, ids=name_of)
@pytest.mark.parametrize("form", ["masked", "packed"])
def test_wide_heads_beyond_a_plain_batch(dtype, form):
    def masked(q, k, v):
        return attend(
            q, k, v, q.detach()[0, 0, :, :1].expand(-1, k.size(2)) * k.detach()[0, 0, :, 0]
        )

    case = {
        "masked": both_ways(masked, *[(1, 1, 140, 128)] * 3),
        "packed": both_ways(partial(forms.packed, 0), (90, 2, 256), *[(90, 1, 256)] * 2),
    }[form]
    assert_as_checked(replace(case, dtype=dtype))


def assert_as_checked(case):
    """Held to the bound of `python -m torch_ocl check`, which knows how tensor cores round."""
    got, want = ([x.detach().cpu() for x in case.on(device)()] for device in ("ocl", "cpu"))
    assert difference(case, got, want) is None
