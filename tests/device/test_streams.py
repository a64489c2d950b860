from concurrent.futures import ThreadPoolExecutor

import pytest
import torch


def slow_ones():
    """Ones that take the device a while to compute."""
    x = torch.full((512, 512), 1 / 512, device="ocl")
    for _ in range(30):
        x = x @ x
    return x * 512


def test_current_stream_follows_the_context():
    side = torch.ocl.Stream()
    assert side != torch.ocl.current_stream() == torch.ocl.default_stream()
    with torch.ocl.stream(side):
        assert torch.ocl.current_stream() == side == torch.accelerator.current_stream()
        with torch.ocl.stream(None):
            assert torch.ocl.current_stream() == side
    assert torch.ocl.current_stream() == torch.ocl.default_stream()


def test_a_stream_brings_its_device(second_device):
    with torch.ocl.stream(torch.ocl.Stream(second_device)):
        assert torch.ocl.current_device() == 1
    assert torch.ocl.current_device() == 0
    assert torch.ocl.current_stream(1) == torch.ocl.default_stream(1)


def test_one_stream_waits_for_another():
    side = torch.ocl.Stream()
    with torch.ocl.stream(side):
        x = slow_ones()
    torch.ocl.current_stream().wait_stream(side)
    assert x.sum().item() == 512 * 512
    side.synchronize()
    assert side.query()


def test_events():
    start, end = (torch.ocl.Event(enable_timing=True) for _ in range(2))
    assert isinstance(end, torch.ocl.Event)
    assert end.query()
    start.record()
    slow_ones()
    end.record()
    end.synchronize()
    assert start.query()
    assert start.elapsed_time(end) == -end.elapsed_time(start) > 0
    with pytest.raises(ValueError, match="between processes"):
        torch.ocl.Event(interprocess=True)


def test_memory_in_use_by_another_stream_is_not_reused():
    side = torch.ocl.Stream()
    x = torch.full((512, 512), 3.0, device="ocl")
    side.wait_stream(torch.ocl.current_stream())
    with torch.ocl.stream(side):
        y = slow_ones() * x
    x.record_stream(side)
    del x
    others = [torch.zeros(512, 512, device="ocl") for _ in range(8)]
    torch.ocl.synchronize()
    assert y.cpu().eq(3).all()
    del others


def test_threads_on_shared_and_own_streams():
    def work(number):
        with torch.ocl.stream(torch.ocl.Stream() if number % 2 else None):
            x = torch.zeros(1000, device="ocl")
            for _ in range(200):
                x = x + number
            return x.sum().item()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [200_000 * number for number in range(8)]


def test_a_side_streams_kernels_follow_the_default_streams_work():
    x = torch.zeros(512, 512, device="ocl")
    x.sum().item()
    x.copy_(slow_ones())
    with torch.ocl.stream(torch.ocl.Stream()):
        assert x.sum().item() == 512 * 512


def test_a_bad_index_reaches_the_stream_that_reads_its_result():
    x, places = torch.ones(3, device="ocl"), torch.tensor([7], device="ocl")
    first, second = torch.ocl.Stream(), torch.ocl.Stream()
    with torch.ocl.stream(first):
        y = x[places]
    second.wait_stream(first), torch.ocl.current_stream().wait_stream(second)
    with pytest.raises(RuntimeError, match="index 7"):
        y.item()
    torch.ocl.synchronize()
