import os
import sys
import textwrap
from pathlib import Path

import pytest
from helpers import python, run_code

from tools.stand_ins import build_loader

INTEL_RUNTIME = Path(sys.prefix, "intel")


@pytest.fixture(scope="session")
def faulty():
    return build_loader()


@pytest.fixture(scope="session")
def stand_in_settings(faulty):
    settings = {"TORCH_OCL_LOADER": faulty, "TORCH_OCL_SCHEDULE": None, "TORCH_OCL_DEVICES": None}
    if (INTEL_RUNTIME / "intel.icd").exists():  # which compiles faster
        settings["OCL_ICD_VENDORS"] = INTEL_RUNTIME
        settings["CL_CONFIG_USE_VECTORIZER"] = None  # the stand-ins use sub-groups
    return settings | {"POCL_DEVICES": "pthread", "PYTHONPATH": Path(__file__).parents[1]}


@pytest.fixture(scope="session")
def tested_cache(stand_in_settings, tmp_path_factory):
    """Of a small Radeon that has passed its self-test, and knows nothing of any recipe."""
    folder = tmp_path_factory.mktemp("cache")
    settings = {"OCL_STAND_INS": "rocm:units=2", "TORCH_OCL_CACHE_DIR": folder}
    python("-m", "torch_ocl", "info", TORCH_OCL_DISABLE="matrix", **stand_in_settings | settings)
    return folder


PRELUDE = """
import ctypes, os, torch, torch_ocl, torch.nn.functional as F
_counts = ctypes.CDLL(os.environ["TORCH_OCL_LOADER"]).take_count
_counts.restype = ctypes.c_uint64
take_count = lambda what: _counts(what.encode())
MIB = 2**20
if not os.environ.get("WITH_SELF_TEST"):  # each stand-in, and each change of one, would have its own
    torch_ocl._C.skip_matrix_self_test()
"""


@pytest.fixture
def under(stand_in_settings):
    """What some code prints under these stand-ins; see tests/stand_ins."""

    def run(stand_ins, code, **more):
        settings = stand_in_settings | {"OCL_STAND_INS": stand_ins} | more
        return python("-c", PRELUDE + textwrap.dedent(code), **settings).stdout

    return run


@pytest.fixture
def machine(faulty, tmp_path):
    """The settings under which the runtime sees these files, in the place of the system's own."""

    def make(files):
        for name, text in files.items():
            path = tmp_path / "machine" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
        return {
            "MACHINE": tmp_path / "machine",
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {faulty}",
        }

    return make


@pytest.fixture
def on_idle_radeon(tmp_path):
    """What some code prints on a card that runs nothing, and takes so many ms for each program."""
    prelude = f"""
import os, pathlib, time, torch.nn.functional as F
from tools.stand_ins import IdleDriver
from torch_ocl import _C
wanted = dict(os.environ)
IdleDriver(pathlib.Path({str(tmp_path)!r}), "rocm")
os.environ["TORCH_OCL_TUNE"] = wanted["TORCH_OCL_TUNE"]
_C.skip_matrix_self_test()
"""

    def run(code, compile_ms=0, **more):
        settings = {"OCL_IDLE_COMPILE_MS": compile_ms, "TORCH_OCL_TUNE": 1} | more
        return run_code(prelude + textwrap.dedent(code), **settings)

    return run
