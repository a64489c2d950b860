"""`make test` runs three workers at once, and `make test-full` the first two.

0: the cpu schedule on the machine's driver, for the operators and for all that no other runs
1: the gpu schedule on Intel's runtime, for the operators and half of the databases
2: the cpu schedule on Intel's runtime, for the other half, and for the first run on a new driver
"""

import gc
import os
import subprocess
import sys
import zlib
from pathlib import Path
from random import Random

import pytest

WORKER = int(name[2:]) if (name := os.environ.get("PYTEST_XDIST_WORKER")) else None
PARTS = 8  # of `make test-full`
UNDER_BOTH_SCHEDULES = ("ops", "vision", "test_compiler.py", "test_graphs.py", "test_mnist.py")
UNDER_THE_GPU_SCHEDULE = ("test_oclgrind.py", "test_process_group.py")
OF_A_FIRST_RUN = (
    "test_self_test.py",
    "test_check_script.py",
    "test_watchdog.py",
    "test_stand_ins.py",
)
if WORKER is not None:
    os.environ.setdefault("TORCH_OCL_SCHEDULE", "gpu" if WORKER == 1 else "cpu")
# It compiles several times faster than PoCL, and has fp16 and sub-groups.
INTEL_RUNTIME = Path(sys.prefix, "intel")
if WORKER and (INTEL_RUNTIME / "intel.icd").exists():
    os.environ.setdefault("OCL_ICD_VENDORS", str(INTEL_RUNTIME))
os.environ["TORCH_OCL_FALLBACK"] = "error"
os.environ.setdefault("TORCHINDUCTOR_FX_GRAPH_CACHE", "0")  # or the generator might not run
os.environ.setdefault("POCL_DEVICES", "pthread pthread")

# `make test-vision` and `make test-drivers` run these, once they have installed what they need.
collect_ignore = ["vision", "mesa"]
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
    commit = subprocess.getoutput("git rev-parse --short=7 HEAD 2>/dev/null") or "none"
    parser.addoption("--sample", default=commit, help="any word, which picks the databases' cases")
    parser.addoption("--save-kernels", type=Path, help="a folder for the source of every program")


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("full"):
        repeat = f"make test ARGS=--sample={config.getoption('sample')}"
        terminalreporter.write_line(f"To repeat this sample of the databases: {repeat}")


def pytest_sessionfinish(session):
    if folder := session.config.getoption("save_kernels"):
        folder.mkdir(parents=True, exist_ok=True)
        for name, source in torch_ocl._C.used_sources():
            (folder / f"{name}-{zlib.crc32(source.encode()):08x}.cl").write_text(source)


def pytest_ignore_collect(collection_path, config):
    if not collection_path.is_file() or WORKER is None:
        return None
    names = {collection_path.parent.name, collection_path.name}
    if "databases" in names:
        workers = (0, 1) if config.getoption("full") else (1, 2)
    elif names & {*OF_A_FIRST_RUN} and not config.getoption("full"):
        workers = (2,)
    elif names & {*UNDER_BOTH_SCHEDULES}:
        workers = (0, 1)
    else:
        workers = (1,) if names & {*UNDER_THE_GPU_SCHEDULE} else (0,)
    return None if WORKER in workers else True


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        lot, is_once = zlib.crc32(item.name.encode()), item.get_closest_marker("once")
        in_database = item.path.parent.name == "databases"
        if is_once and WORKER is not None and lot % 2 != WORKER % 2:
            return False
        if config.getoption("full"):
            # Other files stay whole, as their tests share fixtures.
            part = lot // 2 if is_once or in_database else zlib.crc32(item.path.name.encode())
            return config.getoption("part") in (None, part % PARTS)
        draw = Random(config.getoption("sample") + item.name)
        sample = item.get_closest_marker("sample")
        if item.get_closest_marker("slow") or (sample and draw.randrange(*sample.args)):
            return False
        return not in_database or is_once or WORKER is None or draw.randrange(2) == WORKER % 2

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
