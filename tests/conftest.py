"""Which worker runs which test; docs/development.md has the table.

`make test` runs three workers at once. Each part of `make test-full` is one of the first two:

0: the cpu schedule on the machine's driver
1: the gpu schedule on Intel's runtime
2: the cpu schedule on Intel's runtime
"""

import builtins
import gc
import os
import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path
from random import Random

import pytest

WORKER = int(name[2:]) if (name := os.environ.get("PYTEST_XDIST_WORKER")) else None
PARTS = 16  # of `make test-full`, which names one in TEST_PART
PART = int(number) if (number := os.environ.pop("TEST_PART", None)) else None
if PART is not None:
    WORKER = PART % 2
QUICK = os.environ.get("PYTEST_XDIST_WORKER_COUNT") == "3"  # as in `make test`
# Under the cpu schedule, worker 0 takes one of these files in TURNS, and worker 2 the others.
ROTATING = (
    "ops",
    "test_autocast.py",
    "test_bench.py",
    "test_cli.py",
    "test_compiled.py",
    "test_compiler.py",
    "test_report.py",
    "test_resources.py",
    "test_training_features.py",
    "test_tune.py",
)
TURNS = 12
UNDER_BOTH_SCHEDULES = ("ops", "vision", "test_compiler.py", "test_graphs.py", "test_mnist.py")
# In `make test`, each test of these takes one of the two.
UNDER_EITHER_SCHEDULE = (
    "databases",
    "test_compile.py",
    "test_compiler.py",
    "test_compile_epilogues.py",
    "test_copy.py",
    "test_ctc.py",
    "test_distance.py",
    "test_eig.py",
    "test_float8.py",
    "test_foreach.py",
    "test_graphs.py",
    "test_grid_sample.py",
    "test_linalg.py",
    "test_nested.py",
    "test_random.py",
    "test_random_programs.py",
    "test_recurrent.py",
    "test_special.py",
)
OF_A_FIRST_RUN = (
    "test_self_test.py",
    "test_check_script.py",
    "test_matrix_choice.py",
    "test_watchdog.py",
    "test_stand_ins.py",
)
# Nearly every test of these starts a driver of its own, so a run takes one of them in six.
IN_NEW_PROCESSES = (
    *OF_A_FIRST_RUN,
    "test_autoload.py",
    "test_compilers.py",
    "test_discovery.py",
    "test_faults.py",
    "test_kernel_cache.py",
    "test_memory_limits.py",
    "test_races.py",
    "test_report.py",
    "test_run.py",
    "test_without_python.py",
)
if WORKER is not None:
    os.environ.setdefault("TORCH_OCL_SCHEDULE", "gpu" if WORKER == 1 else "cpu")
# It compiles several times faster than PoCL, and has fp16 and sub-groups.
INTEL_RUNTIME = Path(sys.prefix, "intel")
if WORKER and (INTEL_RUNTIME / "intel.icd").exists():
    os.environ.setdefault("OCL_ICD_VENDORS", str(INTEL_RUNTIME))
if WORKER is not None:
    # Sub-groups of 4 compile far sooner than Intel's 16. No other program should find the binaries.
    os.environ.setdefault("CL_CONFIG_CPU_VECTORIZER_MODE", "4")
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    os.environ["XDG_CACHE_HOME"] = str(Path(caches, "torch_ocl_tests"))
if QUICK and WORKER == 2:  # sooner still, but it breaks sub-groups, which the gpu schedule uses
    os.environ.setdefault("CL_CONFIG_USE_VECTORIZER", "False")
if QUICK and WORKER != 1:  # which has the most work
    os.nice(5)
if QUICK:  # the workers keep the cores busy. test_compilers.py and test_races.py turn these on
    os.environ.setdefault("TORCH_OCL_COMPILERS", "0")
    os.environ.setdefault("TORCH_OCL_TUNE", "0")
os.environ["TORCH_OCL_FALLBACK"] = "error"
os.environ.setdefault("TORCHINDUCTOR_FX_GRAPH_CACHE", "0")  # or the generator might not run
os.environ.setdefault("POCL_DEVICES", "pthread pthread")

# `make test-vision` and `make test-drivers` run these, once they have installed what they need.
collect_ignore = ["vision", "mesa"]
pytest.register_assert_rewrite("helpers")

import helpers  # noqa: E402
import hypothesis  # noqa: E402
import torch  # noqa: E402
from expectations import expected_failure  # noqa: E402

import torch_ocl  # noqa: E402

torch.set_num_threads(1)
hypothesis.settings.register_profile("ours", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("ours")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the slow tests, and whole databases")
    commit = subprocess.getoutput("git rev-parse --short=7 HEAD 2>/dev/null") or "none"
    parser.addoption("--sample", default=commit, help="any word, which picks what rotates")
    parser.addoption("--save-kernels", type=Path, help="a folder for the source of every program")


def pytest_configure(config):
    helpers.TAKES_SHORTCUTS = not config.getoption("full")
    if QUICK and WORKER:  # or a feature's kernels would go untested
        config.addinivalue_line("filterwarnings", "error:.*failed the self-test")


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("full"):
        repeat = f"make test ARGS=--sample={config.getoption('sample')}"
        terminalreporter.write_line(f"To repeat this sample: {repeat}")


def pytest_sessionfinish(session):
    if folder := session.config.getoption("save_kernels"):
        folder.mkdir(parents=True, exist_ok=True)
        for name, source in torch_ocl._C.used_sources():
            (folder / f"{name}-{zlib.crc32(source.encode()):08x}.cl").write_text(source)


def draw(config, name, choices):
    """All that rotates is decided here, by its name and the commit."""
    return Random(config.getoption("sample") + name).randrange(choices)


def is_passed_over(config, item, one_in, group=""):
    """The tests of a group, which share a costly fixture, are drawn together."""
    return draw(config, group or item.name, one_in) > 0


def workers_for(path, config):
    names = {path.parent.name, path.name}
    if path.name == "test_upstream.py":  # which picks each file's schedule
        return (0,)
    if "databases" in names:
        return (0, 1) if config.getoption("full") else (1, 2)
    if names & {*OF_A_FIRST_RUN, "test_process_group.py"} and not config.getoption("full"):
        return (2,)
    workers = (0, 2) if QUICK and names & {*ROTATING} else (0,)
    return (*workers, 1) if names & {*UNDER_BOTH_SCHEDULES} else workers


def pytest_ignore_collect(collection_path, config):
    if collection_path.is_file() and WORKER not in (None, *workers_for(collection_path, config)):
        return True
    return None


def is_wanted(item, config):
    lot, is_once = zlib.crc32(item.name.encode()), item.get_closest_marker("once")
    in_database = item.path.parent.name == "databases"
    if is_once and WORKER is not None and lot % 2 != WORKER % 2:
        return False
    if config.getoption("full"):
        # Other files stay whole, as their tests share fixtures.
        share = lot // 2 if is_once or in_database else zlib.crc32(item.path.name.encode())
        if item.path.name == "test_upstream.py":  # the longest, which so starts first
            share = 0
        return PART is None or share % (PARTS // 2) == PART // 2
    sample = item.get_closest_marker("sample")
    if item.get_closest_marker("slow") or (sample and is_passed_over(config, item, *sample.args)):
        return False
    is_costly = WORKER is not None and item.path.name in IN_NEW_PROCESSES and not sample
    if is_costly and is_passed_over(config, item, 6):
        return False
    rotates = {item.path.parent.name, item.path.name} & {*UNDER_EITHER_SCHEDULE}
    rotates = rotates and QUICK and not is_once and "second_device" not in item.fixturenames
    if rotates and draw(config, f"schedule {item.name}", 2) != WORKER % 2:
        return False
    if WORKER in (0, 2) and {0, 2} <= {*workers_for(item.path, config)}:
        # A file's tests share kernels. Intel's runtime has only one device.
        stays = "second_device" in item.fixturenames or not draw(config, item.path.name, TURNS)
        return stays == (WORKER == 0)
    return True


def pytest_collection_modifyitems(config, items):
    wanted = {item: is_wanted(item, config) for item in items}
    config.hook.pytest_deselected(items=[item for item in items if not wanted[item]])
    items[:] = filter(wanted.get, items)
    for item in items:
        name = item.name.removeprefix("test_").replace("[", " ").removesuffix("]")
        reason, kind = expected_failure(name)
        if reason:
            raises = getattr(builtins, kind)
            item.add_marker(pytest.mark.xfail(reason=reason, raises=raises, strict=True))


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # or each later collection would walk all of torch and its databases


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _usual_choices():
    torch_ocl._C.stop_taking_choices()


@pytest.fixture(params=["shared", "own"])
def either_program(request):
    """Under the gpu schedule, a matmul starts with a general program, and later gets its own."""
    if request.param == "own":
        torch_ocl._C.take_choices()


@pytest.fixture
def draw_one_of(request):
    """For a test that rotates its own work: a number below the given one."""
    return partial(draw, request.config, request.node.name)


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
