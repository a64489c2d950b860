"""PyTorch's device-generic test files, which `make test-full` takes from conda-forge's package."""

import json
import re
import sys
from pathlib import Path

import pytest
from expectations import expected_failure
from helpers import python

pytestmark = pytest.mark.slow

# How many of each file's tests pass with no CPU fallback.
FILES = {
    "autograd": 58,
    "binary_ufuncs": 324,
    "dlpack": 20,
    "indexing": 79,
    "inductor/flex_attention": 51,
    "inductor/flex_decoding": 57,
    "linalg": 296,
    "native_mha": 54,
    "nn": 1095,
    "nn/convolution": 211,
    "nn/dropout": 5,
    "nn/embedding": 33,
    "nn/multihead_attention": 10,
    "nn/pooling": 60,
    "optim": 616,
    "reductions": 154,
    "scatter_gather_ops": 29,
    "segment_reductions": 18,
    "shape_ops": 39,
    "sort_and_select": 40,
    "sparse": 347,
    "sparse_csr": 443,
    "spectral_ops": 37,
    "tensor_creation_ops": 173,
    "torch": 340,
    "transformers": 118,
    "type_promotion": 57,
    "unary_ufuncs": 48,
    "view_ops": 115,
    "modules": 2081,  # which takes as long as the rest
}
# A CPU takes too long over their large tensors in the other schedule.
SCHEDULES = {name: "cpu" for name in FILES if name.startswith(("linalg", "reductions", "inductor"))}


def kind_of(trace):
    """The name of the last exception in a traceback."""
    return trace and re.findall(r"^Traceback .*\n(?:(?: .*)?\n)*([\w.]+)", trace, re.MULTILINE)[-1]


@pytest.mark.parametrize("file", FILES)
def test_upstream(file, tmp_path):
    [folder] = Path(sys.prefix, "upstream").glob("pkgs/**/info/test/test")
    path, outcomes = folder / file, tmp_path / "outcomes.json"
    python(
        Path(__file__).with_name("run_upstream.py"),
        path.with_name(f"test_{path.name}.py"),
        outcomes,
        timeout=3600,
        TORCH_OCL_FALLBACK="allow",
        TORCH_OCL_SCHEDULE=SCHEDULES.get(file, "gpu"),
    )
    traces, fell_back = json.loads(outcomes.read_text()).values()
    native = sum(not trace for trace in traces.values()) - len(fell_back)
    # A few are left out whenever their random inputs fail on the CPU too.
    assert native >= 0.98 * FILES[file], f"only {native} pass without the CPU; {fell_back=}"
    surprises = [
        f"{name}: {trace or 'passed, but is listed as a failure'}"
        for name, trace in traces.items()
        if kind_of(trace) != expected_failure(f"upstream {file} {name}")[1]
    ]
    assert not surprises, "\n".join(surprises)
