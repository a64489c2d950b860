"""PyTorch's device-generic test files, which `make test-full` takes from conda-forge's package."""

import json
import re
import sys
from pathlib import Path

import pytest
from expectations import expected_failure
from helpers import python

pytestmark = [pytest.mark.slow, pytest.mark.once]

FILES = """autograd binary_ufuncs dlpack indexing linalg modules native_mha nn nn/convolution
    nn/dropout nn/embedding nn/multihead_attention nn/pooling optim reductions scatter_gather_ops
    segment_reductions shape_ops sort_and_select sparse sparse_csr spectral_ops tensor_creation_ops
    torch transformers type_promotion unary_ufuncs view_ops"""
# A CPU takes too long over their large tensors in the other schedule.
SCHEDULES = {"linalg": "cpu", "reductions": "cpu"}


def kind_of(trace):
    """The name of the last exception in a traceback."""
    return trace and re.findall(r"^Traceback .*\n(?:(?: .*)?\n)*([\w.]+)", trace, re.MULTILINE)[-1]


@pytest.mark.parametrize("file", FILES.split())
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
    assert native > len(fell_back), f"only {native} pass without the CPU; {fell_back=}"
    surprises = [
        f"{name}: {trace or 'passed, but is listed as a failure'}"
        for name, trace in traces.items()
        if kind_of(trace) != expected_failure(f"upstream {file} {name}")[1]
    ]
    assert not surprises, "\n".join(surprises)
