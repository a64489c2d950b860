import getpass
import os
import platform
import re
import time
from pathlib import Path

import pytest
import torch
from helpers import python
from torch.utils.flop_counter import FlopCounterMode

from _torch_ocl_workloads.catalog import workloads
from _torch_ocl_workloads.workload import Use
from tools.stand_ins import build_loader
from torch_ocl._cli._worker import CallError, Worker

TIMINGS = workloads(Use.SPEED)


def report(tmp_path, *arguments, **more):
    path = tmp_path / "report.md"
    done = python("-m", "torch_ocl", "report", *arguments, "--output", path, **more)
    return done.stdout, path.read_text()


def test_it_has_the_device_and_its_speed_but_no_names(tmp_path):
    names = f"{Path.home()}/x:/data/{getpass.getuser()}_x:{platform.node()}"
    printed, text = report(tmp_path, "TINY", TORCH_OCL_NOTE=names)
    assert "[1/1] speed of tiny operators, float32: ok" in printed
    assert torch.ocl.get_device_name() in text and "ended early" not in text
    assert re.search(r"\| tiny operators, float32 (\| [\d.]+ ){3}\| [\d,.]+ launches/s", text)
    assert "TORCH_OCL_NOTE=~/x:/data/USER_x:HOST\n" in text


def test_it_goes_on_past_a_crash(tmp_path):
    settings = {"TORCH_OCL_LOADER": build_loader(), "TORCH_OCL_CACHE_DIR": tmp_path}
    settings |= {"FAULT": "compiler=11", "TORCH_OCL_EMULATE_MATRIX": "wmma11"}
    _, text = report(tmp_path, "deep product", status=1, TORCH_OCL_SCHEDULE="gpu", **settings)
    crashed = re.findall(r"## Failed: (.*)\n\n.*by a signal: Segmentation fault", text)
    assert crashed == ["deep product, float16", "deep product, bfloat16"]
    assert "deep product, float32" in text.partition("## Passed")[2]


def test_without_a_driver_it_says_why(tmp_path):
    _, text = report(tmp_path, status=1, OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES=None)
    assert "holds no .icd file" in text and "## Failed: opening the device" in text


def test_a_file_that_cannot_be_written_is_refused_at_once(tmp_path):
    done = python("-m", "torch_ocl", "report", "--output", tmp_path, status=1)
    assert not done.stdout and f"cannot write {tmp_path}: Is a directory" in done.stderr


def test_a_hung_call_is_ended(tmp_path):
    worker = Worker(tmp_path / "log", patience=3)
    first = worker.call(os.getpid)
    with pytest.raises(CallError, match="had not finished after 3 s"):
        worker.call(time.sleep, 1000)
    with pytest.raises(ProcessLookupError):
        os.kill(first, 0)


@pytest.mark.parametrize("name", [name for name, t in TIMINGS.items() if t.unit == "GFLOP"])
def test_a_workload_does_the_operations_that_it_claims(name):
    timing = TIMINGS[name]
    with FlopCounterMode(display=False) as counter:
        timing.bind([torch.empty(shape, device="meta") for shape in timing.shapes])()
    assert counter.get_total_flops() == pytest.approx(timing.amount * 1e9)
