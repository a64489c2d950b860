"""torch.cuda.cudart() and memory snapshots."""

import pickle

import pytest
import torch
from torch.cuda import _memory_viz, memory


@pytest.fixture(autouse=True)
def _stop_recording(no_garbage):
    yield
    memory._record_memory_history(None)


def events(action=None):
    trace = memory._snapshot()["device_traces"][0]
    return [event for event in trace if event["action"] == (action or event["action"])]


def block_of(tensor):
    blocks = [block for segment in torch.cuda.memory_snapshot() for block in segment["blocks"]]
    [found] = [block for block in blocks if block["address"] == tensor.data_ptr()]
    return found


def allocate(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def test_registering_host_memory_gives_a_status():
    x, runtime = torch.ones(1024), torch.cuda.cudart()
    status = runtime.cudaHostRegister(x.data_ptr(), x.nbytes, 0)
    assert status == 801 and not x.is_pinned()
    assert runtime.cudaHostUnregister(x.data_ptr()) == 713
    with pytest.raises(torch.cuda.CudaError, match=r"use Tensor.pin_memory\(\) \(801\)"):
        torch.cuda.check_error(status)
    torch.cuda.check_error(runtime.cudaProfilerStart())
    assert runtime.cudaMemGetInfo(0)[1] == torch.cuda.mem_get_info(0)[1]


def test_segments_add_up_to_the_statistics():
    small, large = allocate(1000), allocate(3 << 20)
    segments = [segment for segment in torch.cuda.memory_snapshot() if segment["device"] == 0]
    assert sum(segment["total_size"] for segment in segments) == torch.cuda.memory_reserved()
    assert sum(segment["allocated_size"] for segment in segments) == torch.cuda.memory_allocated()
    assert block_of(small) == {
        "address": small.data_ptr(),
        "size": 1024,
        "requested_size": 1000,
        "state": "active_allocated",
        "frames": [],
    }
    assert block_of(large)["requested_size"] == 3 << 20
    assert {event["action"] for event in events()} == set()


@pytest.mark.parametrize("stacks", ["python", "all"])
def test_the_history_says_who_allocated(stacks, tmp_path):
    torch.cuda.empty_cache()
    memory._record_memory_history(stacks=stacks)
    x = allocate(41 << 20)
    address, frames = x.data_ptr(), block_of(x)["frames"]
    assert (__file__, "allocate") in [(frame["filename"], frame["name"]) for frame in frames]
    assert any("BlockPool" in frame["name"] for frame in frames) == (stacks == "all")
    del x
    torch.cuda.empty_cache()
    ours = [event for event in events() if event.get("addr") == address]
    assert [(event["action"], event["size"] >> 20) for event in ours] == [
        ("segment_alloc", 42),
        ("alloc", 41),
        ("free_requested", 41),
        ("free_completed", 41),
        ("segment_free", 42),
    ]
    assert ours[1]["frames"] == frames != ours[2]["frames"]
    memory._dump_snapshot(tmp_path / "memory.pickle")
    saved = pickle.loads((tmp_path / "memory.pickle").read_bytes())
    assert "41.0MiB" in _memory_viz.trace(saved) and "total_reserved" in _memory_viz.segsum(saved)


def test_the_history_keeps_what_was_asked_for():
    skipped = ["free_requested", "free_completed", "segment_alloc", "snapshot"]
    memory._record_memory_history(context=None, max_entries=2, skip_actions=skipped)
    for size in (1, 2, 3):
        allocate(size)
    assert [(event["size"], event["frames"]) for event in events()] == [(2, []), (3, [])]
    memory._record_memory_history("state", stacks="python", clear_history=True)
    assert block_of(allocate(1))["frames"] and not events()
    memory._record_memory_history(True, trace_alloc_max_entries=9)
    allocate(5)
    assert [event["size"] for event in events("alloc")] == [5]


def test_the_history_has_a_shortage():
    memory._record_memory_history(stacks="python")
    with pytest.raises(torch.OutOfMemoryError):
        allocate(1 << 50)
    [event] = events("oom")
    assert event["size"] == 1 << 50 and event["device_free"] > 0


def test_a_backward_pass_is_recorded():
    x = torch.ones(777, device="cuda", requires_grad=True)
    memory._record_memory_history(stacks="python")
    (x * x).sum().backward()
    assert x.grad.data_ptr() in [event["addr"] for event in events("alloc")]


@pytest.mark.parametrize(
    "options", [{"enabled": "yes"}, {"context": "any"}, {"stacks": "c"}, {"skip_actions": ["free"]}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} to be one of"):
        memory._record_memory_history(**options)
