import struct

import pytest
import torch
from helpers import python
from torch.profiler import ProfilerActivity, profile


def test_devices_and_memory(no_garbage):
    assert torch.cuda.is_available() and torch.cuda.is_bf16_supported()
    assert torch.cuda.device_count() == torch.ocl.device_count()
    properties = torch.cuda.get_device_properties("cuda:0")
    assert (properties.name, properties.major) == (
        torch.cuda.get_device_name(0),
        torch.cuda.get_device_capability()[0],
    )
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    torch.empty(2**20, dtype=torch.uint8, device="cuda")
    assert torch.cuda.max_memory_allocated() - before >= 2**20
    assert torch.cuda.mem_get_info()[1] == properties.total_memory


def test_streams_and_events():
    side, (start, end) = torch.cuda.Stream(), (torch.cuda.Event(enable_timing=True) for _ in "ab")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        start.record()
        x = torch.ones(9).cuda() * 2
        end.record()
    torch.cuda.synchronize()
    assert start.elapsed_time(end) > 0 and x.sum().item() == 18


def test_random_state():
    torch.cuda.manual_seed(5)
    first = torch.rand(9, device="cuda")
    with torch.random.fork_rng(device_type="cuda"):
        second = torch.rand(9, device="cuda")
    assert second.equal(torch.rand(9, device="cuda"))
    torch.cuda.set_rng_state(torch.tensor(list(struct.pack("<QQ", 5, 0)), dtype=torch.uint8))
    assert first.equal(torch.rand(9, device="cuda"))
    assert torch.cuda.default_generators[0].initial_seed() == 5


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mixed_precision():
    class Doubled(torch.autograd.Function):
        @staticmethod
        @torch.cuda.amp.custom_fwd(cast_inputs=torch.float32)
        def forward(_, x):
            return x @ x

    x = torch.ones(2, 2).cuda()
    for region in (torch.autocast("cuda"), torch.cuda.amp.autocast()):
        with region:
            assert ((x @ x).dtype, Doubled.apply(x.half()).dtype) == (torch.float16, torch.float32)
            assert torch.is_autocast_enabled() and torch.is_autocast_enabled("cuda")
    for scaler in (torch.amp.GradScaler(), torch.cuda.amp.GradScaler()):
        assert scaler.scale(x).tolist() == (x * 2**16).tolist()


def test_library_switches_are_accepted():
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
        out, _ = torch.nn.GRU(2, 3).cuda()(torch.ones(4, 2).cuda())
    assert out.shape == (4, 3)


def test_a_cuda_profile_has_kernels_and_nvtx_ranges():
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as trace:
        torch.cuda.nvtx.range_push("outer")
        with torch.cuda.nvtx.range("inner {}", 1):
            torch.ones(9, device="cuda").sum()
        assert torch.cuda.nvtx.range_pop() == 0
    times = {event.key: event.device_time_total for event in trace.key_averages()}
    assert times["outer"] >= times["inner 1"] >= times["reduce<f32>"] > 0
    assert "aten::sum" in trace.key_averages().table(sort_by="cuda_time_total")


@pytest.mark.slow
def test_the_example_learns_and_resumes(tmp_path):
    def train(steps, name):
        example = "examples/cuda_transformer.py"
        done = python(
            "-m", "torch_ocl", "run", example, "--steps", steps, "--checkpoint", tmp_path / name
        )
        return [float(line.split()[-1]) for line in done.stdout.splitlines()[:-1]]

    whole = train(40, "whole.pt")
    assert train(20, "parts.pt") + train(40, "parts.pt") == whole
    assert whole[1] < whole[0] < 3.5  # a guess scores 5.5
