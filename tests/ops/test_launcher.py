"""Launching the project's own kernels from Python, by the names of their parameters."""

import re

import pytest
import torch
from helpers import ROOT

from torch_ocl import _C, Kernel
from torch_ocl._ops._arguments import STRUCTS, constants, declared
from torch_ocl._ops._engines import launcher

AXIS = dict(size=4, stride=1, taps=2, dilation=1, padding=0, windows=3)


def fold_line(leave_out=None, **changes):
    line, windows = torch.empty(4, device="ocl"), torch.arange(6.0, device="ocl")
    given = dict(count=4, inner=1, axis=AXIS, windows=windows, line=line) | changes
    given.pop(leave_out, None)
    launcher("fold.cl", "fold_line", torch.float32, 4)(**given)
    return line.tolist()


def test_keywords_come_in_any_order():
    assert fold_line() == [0, 3, 7, 5]


@pytest.mark.parametrize(
    "changes, message",
    [
        (dict(leave_out="inner"), "kernel 'fold_line': missing ['inner'], unknown []"),
        (dict(spare=1), "missing [], unknown ['spare']"),
        (dict(leave_out="count", cuont=4), "missing ['count'], unknown ['cuont']"),
        (dict(count=4.0), "long 'count': it cannot take this float"),
        (dict(count=2**63), "long 'count': it cannot take this int"),
        (dict(windows=3), "tensor 'windows': it cannot take this int"),
        (dict(axis=4), "FoldAxis 'axis': it takes 6 values"),
        (dict(axis=(4, 1)), "FoldAxis 'axis': it takes 6 values"),
        (dict(axis=AXIS | {"tap": 2}), "FoldAxis 'axis': missing [], unknown ['tap']"),
        (dict(axis=AXIS | {"taps": 2.0}), "int 'taps': it cannot take this float"),
    ],
)
def test_a_wrong_argument_is_named(changes, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        fold_line(**changes)


@pytest.mark.parametrize(
    "changes",
    [dict(inner=2**31), *(dict(axis=AXIS | {"padding": n}) for n in (2**31, -(2**31) - 1))],
)
def test_what_passes_32_bits_takes_the_fallback(changes):
    with pytest.raises(_C.UnsupportedError, match="tensors this large"):
        fold_line(**changes)


def test_a_kernel_that_does_not_exist():
    with pytest.raises(ValueError, match="has no ENTRY fold_lines"):
        launcher("fold.cl", "fold_lines", torch.float32, 4)


def packed_size(part):
    sizes = {"int": 4, "uint": 4, "float": 4, "int64_t": 8, "uint64_t": 8, "Extent": 12}
    return sum(map(packed_size, part.parts)) or sizes[part.type]


def test_every_struct_and_constant_is_what_the_compiler_sees():
    """A struct with implicit padding fails here."""
    wanted = {f"sizeof({name})": packed_size(declared(name, "s")) for name in STRUCTS}
    wanted |= vars(constants)
    lines = "".join(f"out[{i}] = {value};" for i, value in enumerate(wanted))
    source = _C.kernel_source("arguments.h") + f"kernel void read(global long* out) {{ {lines} }}"
    out = torch.empty(len(wanted), dtype=torch.long, device="ocl")
    Kernel(source, "read")(out, global_size=1)
    assert dict(zip(wanted, out.tolist(), strict=True)) == wanted
    assert len(STRUCTS) == (ROOT / "kernels/arguments.h").read_text().count("typedef struct {")


def test_the_preprocessor_tests_no_enumerator():
    """It would take one for zero."""
    header = (ROOT / "kernels/arguments.h").read_text()
    enumerators = vars(constants).keys() - set(re.findall(r"#define (\w+)", header))
    sources = "".join(path.read_text() for path in (ROOT / "kernels").rglob("*.cl"))
    tested = re.findall(r"\w+", " ".join(re.findall(r"^#(?:el)?if (.*)", sources, re.MULTILINE)))
    assert "RULE_ADAM" in enumerators and "SPARSE_SUM" in tested
    assert not enumerators.intersection(tested)
