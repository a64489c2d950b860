"""What a training script expects of a device."""

import json

import pytest
import torch
from helpers import assert_matches, random
from torch import nn
from torch.profiler import ProfilerActivity, profile
from torch.utils.checkpoint import checkpoint


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_replays_dropout_and_autocast(reentrant):
    net = nn.Sequential(nn.Linear(8, 8), nn.Dropout()).to("ocl")
    x, grads = random(30, 8).to("ocl").requires_grad_(), []
    for forward in (net, lambda x: checkpoint(net, x, use_reentrant=reentrant)):
        torch.manual_seed(1)
        with torch.autocast("ocl"):
            out = forward(x)
        x.grad = None
        out.square().sum().backward()
        grads.append(x.grad)
    assert grads[0].equal(grads[1])


def test_inference_mode_and_channels_last():
    net = nn.Sequential(
        nn.Conv2d(3, 4, 3, padding_mode="reflect", padding=1),
        nn.BatchNorm2d(4),
        nn.Upsample(9),
        nn.MaxPool2d(2),
    ).eval()
    x = random(2, 3, 6, 6)
    with torch.inference_mode():
        want = net(x)
        got = net.to("ocl", memory_format=torch.channels_last)(
            x.to("ocl", memory_format=torch.channels_last)
        )
    assert got.is_contiguous(memory_format=torch.channels_last)
    assert_matches(got, want)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_deliver_pinned_batches():
    data = random(64, 100)
    torch.ocl.init()
    batches = list(torch.utils.data.DataLoader(data, 16, num_workers=2, pin_memory=True))
    assert all(batch.is_pinned() for batch in batches)
    assert torch.cat([batch.to("ocl", non_blocking=True) for batch in batches]).cpu().equal(data)


def test_the_profiler_has_kernels_and_their_times(tmp_path):
    x = random(200, 200).to("ocl")
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]) as trace:
        (x @ x + x).cpu()
    times = {event.key: event.self_device_time_total for event in trace.key_averages()}
    assert times["aten::add"] == times["pointwise<f32> out = (self + alpha * other)"] > 0
    assert "Self OCL" in trace.key_averages().table()
    trace.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    on_device = [event for event in events if event.get("cat") in ("kernel", "gpu_memcpy")]
    assert [on_device[0]["name"], on_device[-1]["name"]] == ["gemm<f32>", "Memcpy DtoH"]
    assert all(event["dur"] > 0 for event in on_device)
