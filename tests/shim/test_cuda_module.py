import dataclasses
import struct

import pytest
import torch
from helpers import python
from torch.profiler import ProfilerActivity, profile

from torch_ocl._ocl import _sensors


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
    assert torch.cuda.is_tf32_supported()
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


def test_what_scripts_log_about_a_gpu():
    facts, x = torch.cuda.get_device_properties(0), torch.ones(1, device="cuda")
    assert facts.warp_size >= 1 and facts.L2_cache_size == facts.cache_size
    assert facts.is_integrated or facts.type != "cpu"
    assert torch.cuda.Stream.priority_range() == (0, 0)
    nested = torch.cuda.memory_stats_as_nested_dict()
    assert nested["allocated_bytes"]["all"]["current"] == torch.cuda.memory_allocated() >= x.nbytes


@pytest.mark.parametrize(
    "files, answers",
    [
        (
            {
                "gpu_busy_percent": 37,
                "hwmon/hwmon3/temp1_input": 61000,
                "hwmon/hwmon3/power1_average": 212_000_000,
                "hwmon/hwmon3/freq1_input": 2_400_000_000,
            },
            [37, 61, 212_000, 2400],
        ),
        ({"hwmon/hwmon1/energy1_input": 5, "drm/card1/gt_act_freq_mhz": 950}, [None, None, 0, 950]),
    ],
    ids=["amdgpu", "i915"],
)
def test_sensors_are_the_systems_or_raise(files, answers, tmp_path, monkeypatch):
    facts = dataclasses.replace(torch.ocl.get_device_properties(), pci_address="0000:03:00.0")
    monkeypatch.setattr(_sensors, "get_device_properties", lambda _: facts)
    monkeypatch.setattr(_sensors, "_CARDS", tmp_path)
    for name, value in files.items():
        (file := tmp_path / facts.pci_address / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{value}\n")
    names = "utilization", "temperature", "power_draw", "clock_rate"
    for name, answer in zip(names, answers, strict=True):
        if answer is None:
            with pytest.raises(RuntimeError, match=r"does not report the .* nvtop"):
                getattr(torch.cuda, name)()
        else:
            assert getattr(torch.cuda, name)() == answer


def test_both_kinds_of_shortage_have_cudas_words(request):
    with pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out of memory\. .* caps a single"):
        torch.empty(torch.cuda.get_device_properties().max_buffer_size + 1, device="cuda")
    torch.cuda.set_per_process_memory_fraction(1e-9)
    request.addfinalizer(lambda: torch.ocl.set_per_process_memory_fraction(1))
    with pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out of memory\. .* Tried to allocate"):
        torch.empty(2**28, dtype=torch.uint8, device="cuda")
