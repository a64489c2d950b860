"""`make test` runs the suite on two workers at once, one for each schedule."""

import gc
import os
import sys
import zlib
from pathlib import Path

import pytest

SECOND_WORKER = os.environ.get("PYTEST_XDIST_WORKER") == "gw1"
PARTS = 8  # of `make test-full`
SECOND_WORKERS_FILES = ("test_oclgrind.py", "test_process_group.py")
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("TORCH_OCL_SCHEDULE", "gpu" if SECOND_WORKER else "cpu")
# It compiles several times faster than PoCL, and has fp16 and sub-groups.
INTEL_RUNTIME = Path(sys.prefix, "intel")
if SECOND_WORKER and (INTEL_RUNTIME / "intel.icd").exists():
    os.environ.setdefault("OCL_ICD_VENDORS", str(INTEL_RUNTIME))
os.environ["TORCH_OCL_FALLBACK"] = "error"
os.environ.setdefault("POCL_DEVICES", "pthread pthread")

pytest.register_assert_rewrite("helpers")

import hypothesis  # noqa: E402
import torch  # noqa: E402
from expectations import reason_to_fail  # noqa: E402

import torch_ocl  # noqa: E402

torch.set_num_threads(1)
hypothesis.settings.register_profile("ours", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("ours")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the slow tests, and whole databases")
    parser.addoption("--part", type=int, choices=range(PARTS), help="run only this share of them")
    parser.addoption("--save-kernels", type=Path, help="a folder for the source of every program")


def pytest_sessionfinish(session):
    if folder := session.config.getoption("save_kernels"):
        folder.mkdir(parents=True, exist_ok=True)
        for name, source in torch_ocl._C.used_sources():
            (folder / f"{name}-{zlib.crc32(source.encode()):08x}.cl").write_text(source)


def pytest_ignore_collect(collection_path, config):
    """Only operators depend on the schedule. The workers share the rest."""
    if not collection_path.is_file() or "PYTEST_XDIST_WORKER" not in os.environ:
        return None
    folder = collection_path.parent.name
    if folder == "ops" or (folder == "databases" and config.getoption("full")):
        return None
    is_seconds = folder == "databases" or collection_path.name in SECOND_WORKERS_FILES
    return None if is_seconds == SECOND_WORKER else True


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        lot = zlib.crc32(item.name.encode())
        if not config.getoption("full"):
            sample = item.get_closest_marker("sample")
            return not item.get_closest_marker("slow") and not (sample and lot % sample.args[0])
        is_once = item.get_closest_marker("once")
        if is_once and "PYTEST_XDIST_WORKER" in os.environ and lot % 2 != SECOND_WORKER:
            return False
        # Other files stay whole, as their tests share fixtures.
        is_sweep = is_once or item.path.parent.name == "databases"
        part = (lot // 2 if is_sweep else zlib.crc32(item.path.name.encode())) % PARTS
        return config.getoption("part") in (None, part)

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)
    for item in items:
        name = item.name.removeprefix("test_").replace("[", " ").removesuffix("]")
        if reason := reason_to_fail(name):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def no_garbage():
    """For tests that count memory, which a collection of earlier tests' cycles would change."""
    gc.collect()


@pytest.fixture
def second_device():
    if torch.ocl.device_count() < 2:
        pytest.skip("needs two devices")
    return "ocl:1"


@pytest.fixture
def allow_fallback(monkeypatch):
    monkeypatch.setenv("TORCH_OCL_FALLBACK", "allow")
    torch.ocl.reset_fallback_counts()
