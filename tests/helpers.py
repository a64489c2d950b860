import atexit
import functools
import math
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
import torch
from hypothesis import strategies as st
from torch.utils._pytree import tree_leaves, tree_map_only

from torch_ocl import _C

ROOT = Path(__file__).parents[1]
FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES = [*FLOATS, *INTEGERS, torch.bool]
EXTREMES = [0, -0.0, 1e-30, -1e-30, 0.5, 20, -20, 88.5, -95, 700, -700]
EXTREMES += [math.inf, -math.inf, math.nan]
TOLERANCE = {torch.float64: 1e-10, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.5e-2}
WIDEST = {False: torch.float64, True: torch.complex128}
TAKES_SHORTCUTS = True  # which `--full` clears
_READ_AT_START = re.compile(r"LD_|OMP_|PYTHON(?!PATH)|TORCH_(?!OCL_)")


def inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def need(dtype):
    if dtype.to_real() == torch.float64 and not torch.ocl.get_device_properties().has_fp64:
        pytest.skip("the device has no float64")


def random(*shape, dtype=torch.float32):
    need(dtype)
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype)
    return torch.randint(-9 * dtype.is_signed, 2 if dtype == torch.bool else 10, shape).to(dtype)


def to_device(tensor):
    """With the same strides and storage offset."""
    storage = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage()).to("ocl")
    return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def among_nans(tensor):
    """The same values, at an odd address, where a load past any row's end would meet NaN."""
    whole = tensor.new_full((*tensor.shape[:-1], tensor.size(-1) + 2), math.nan)
    return whole[..., 1:-1].copy_(tensor)


def in_both_formats(x):
    return [x, x.movedim(1, -1).contiguous().movedim(-1, 1)]


def bounds(dtype, magnitude):
    """The relative and the absolute error allowed, among values of this typical magnitude."""
    relative = TOLERANCE.get(dtype.to_real(), 0)
    return relative, relative * magnitude


def assert_matches(got, want, dtype=None):
    """`want` is a CPU result, which may be more precise than `got`, of `dtype`."""
    assert got.device.type == "ocl"
    assert got.dtype == (dtype or want.dtype)
    want = want.detach()
    finite = want[want.isfinite()].abs().double() if inexact(got) else torch.zeros(0)
    rtol, atol = bounds(got.dtype, finite.square().mean().sqrt().item() if finite.numel() else 0)
    torch.testing.assert_close(
        got.detach().cpu().to(want.dtype), want, rtol=rtol, atol=atol, equal_nan=True
    )


def _evaluate(function, arguments, grad):
    if not grad:
        return tree_leaves(function(*arguments))
    inputs = [t.requires_grad_() for t in tree_leaves(arguments) if t.is_floating_point()]
    outputs = tree_leaves(function(*arguments))
    first = outputs[0]
    # Quarters are exact in every dtype.
    seed = torch.Generator().manual_seed(1)
    weights = torch.randint(-8, 9, first.shape, generator=seed).div(4).to(first)
    return [*outputs, *torch.autograd.grad(first, inputs, weights)]


def check(function, *arguments, grad=False, exact=False):
    """Compares a function of CPU tensors on the device with the CPU's result in float64.

    With `exact`, the CPU computes in the tensors' own dtypes, which also checks type promotion.
    """

    def run(convert):
        return _evaluate(function, tree_map_only(torch.Tensor, convert, arguments), grad)

    def widened(tensor):
        return tensor.to(
            WIDEST[tensor.is_complex()] if widen and inexact(tensor) else tensor.dtype, copy=True
        )

    floats = [t.dtype.to_real() for t in tree_leaves(arguments) if inexact(t)]
    widen = floats and not exact
    for got, want in zip(run(to_device), run(widened), strict=True):
        dtype = floats[0] if widen and inexact(want) else None
        assert_matches(got, want, dtype.to_complex() if dtype and want.is_complex() else dtype)


@st.composite
def laid_out(draw, shape, dtype=torch.float32):
    """A random tensor of this shape, permuted, with gaps, and at an offset."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 2])) for _ in shape]
    skips = [draw(st.sampled_from([0, 0, 1])) for _ in shape]
    torch.manual_seed(draw(st.integers(0, 999)))
    whole = random(*(shape[d] * steps[d] + skips[d] for d in order), dtype=dtype)
    view = whole.permute([order.index(d) for d in range(len(shape))])
    return view[tuple(slice(skip, None, step) for skip, step in zip(skips, steps, strict=True))]


def shapes(largest=200_000):
    sizes = st.sampled_from([1, 2, 3, 5, 8, 17, 33, 64, 257, 1030, 17_000])
    return st.lists(sizes, max_size=5).filter(lambda shape: torch.Size(shape).numel() <= largest)


def count_launches(function):
    before = _C.activity()["launches"]
    function()
    return _C.activity()["launches"] - before


@functools.cache
def _fork_server(early):
    """The command that stands for `python`, with these of the variables that are read at the start."""
    folder = tempfile.TemporaryDirectory()
    command = [Path(__file__).with_name("fork_server.py"), Path(folder.name, "socket")]
    others = {name: value for name, value in os.environ.items() if not _READ_AT_START.match(name)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, *command], env=others | dict(early), **pipes)
    atexit.register(lambda: (server.communicate(), folder.cleanup()))
    assert server.stdout.readline() == b"listening\n"
    return [sys.executable, "-I", "-S", *command]


def python(*arguments, status=0, timeout=900, fresh=False, **environment):
    """Runs Python in a process of its own. A variable given as None is removed.

    The process is a fork of one that has imported torch, unless it must be `fresh`, or has one of
    the interpreter's own options.
    """
    merged = {**os.environ, **environment}
    variables = {name: str(value) for name, value in merged.items() if value is not None}
    early = frozenset(pair for pair in variables.items() if _READ_AT_START.match(pair[0]))
    fresh |= not TAKES_SHORTCUTS or bool(re.match("-[^cm]", str(arguments[0])))
    done = subprocess.run(
        [*([sys.executable] if fresh else _fork_server(early)), *map(str, arguments)],
        env=variables,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_code(code, **options):
    """What a program prints, in a process of its own."""
    prelude = "import torch, torch_ocl"
    if TAKES_SHORTCUTS:  # or each change of a setting would compile a self-test of its own
        prelude += "; torch_ocl._C.skip_matrix_self_test()"
    return python("-c", f"{prelude}\n{textwrap.dedent(code)}", **options).stdout


def message_of(kind, function, *arguments, **named):
    with pytest.raises(kind) as raised:
        function(*arguments, **named)
    return str(raised.value).replace(torch.ocl.get_device_name(), "NAME")
