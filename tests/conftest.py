"""`make test` runs the suite on two workers at once, one for each schedule."""

import os
import sys
from pathlib import Path

import pytest

SECOND_WORKER = os.environ.get("PYTEST_XDIST_WORKER") == "gw1"
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("TORCH_OCL_SCHEDULE", "gpu" if SECOND_WORKER else "cpu")
# It compiles the gpu schedule several times faster than PoCL, and has fp16 and sub-groups.
INTEL_RUNTIME = Path(sys.prefix, "intel")
if SECOND_WORKER and (INTEL_RUNTIME / "intel.icd").exists():
    os.environ.setdefault("OCL_ICD_VENDORS", str(INTEL_RUNTIME))
os.environ["TORCH_OCL_FALLBACK"] = "error"
os.environ.setdefault("POCL_DEVICES", "pthread pthread")

pytest.register_assert_rewrite("helpers")

import hypothesis  # noqa: E402
import torch  # noqa: E402

import torch_ocl  # noqa: E402, F401

torch.set_num_threads(1)
hypothesis.settings.register_profile("ours", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("ours")


def pytest_ignore_collect(collection_path):
    """Only operators depend on the schedule."""
    ops = Path(__file__).with_name("ops")
    if SECOND_WORKER and collection_path.is_file() and ops not in collection_path.parents:
        return True
    return None


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def second_device():
    if torch.ocl.device_count() < 2:
        pytest.skip("needs two devices")
    return "ocl:1"


@pytest.fixture
def allow_fallback(monkeypatch):
    monkeypatch.setenv("TORCH_OCL_FALLBACK", "allow")
    torch.ocl.reset_fallback_counts()
