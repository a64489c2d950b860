"""Device memory in profiles, and torch.autograd.profiler."""

import re

import pytest
import torch
from helpers import python
from torch.profiler import profile

MIB = 1 << 20


def test_a_profile_has_device_memory(no_garbage):
    x = torch.ones(MIB // 4, device="ocl")
    with profile(profile_memory=True) as trace:
        y = x + x
        del y
    usage = {event.key: event.device_memory_usage for event in trace.key_averages()}
    assert (usage["aten::add"], usage["[memory]"]) == (MIB, -MIB)
    assert "OCL Mem" in trace.key_averages().table()


def test_a_profile_has_a_shortage():
    with profile(profile_memory=True) as trace, pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 50, device="ocl")
    assert "[OutOfMemory]" in [event.name for event in trace.events()]


@pytest.mark.parametrize("name", ["ocl", pytest.param("cuda", marks=pytest.mark.slow)])
def test_the_autograd_profiler_has_kernels_and_prints_no_error(name):
    code = f"""
import torch
x = torch.ones(9, device="{name}")
with torch.autograd.profiler.profile(use_device="{name}", profile_memory=True) as trace:
    y = x + x
[add] = [event for event in trace.key_averages() if event.key == "aten::add"]
print(add.device_time_total > 0, add.device_memory_usage)
"""
    done = python("-c", code, TORCH_OCL_SHIM=int(name == "cuda"))
    assert done.stdout == "True 512\n"
    # Kineto prints these two lines for any profile, on the CPU too.
    assert not re.sub(r".*\] profiler_(start|stop)\n", "", done.stderr)
