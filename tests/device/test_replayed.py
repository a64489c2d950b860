"""What `mode="reduce-overhead"` does with its memory, other threads and errors."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

hooks = []


@torch.library.custom_op("replayed::hooked", mutates_args=())
def hooked(x: torch.Tensor) -> torch.Tensor:
    while hooks:
        hooks.pop()()
    return x + 1


hooked.register_fake(torch.empty_like)


def replayed(function):
    return torch.compile(function, mode="reduce-overhead")


@pytest.fixture(autouse=True)
def _reset():
    yield
    torch.compiler.reset()


def test_a_reset_frees_the_graphs():
    def reserved():
        torch.compiler.reset(), gc.collect(), torch.ocl.empty_cache()
        return torch.ocl.memory_reserved()

    function, x = replayed(lambda x: x.repeat(2**23) + 1), torch.ones(1, device="ocl")
    before = reserved()
    assert [function(x)[-1].item() for _ in range(3)] == [2] * 3
    assert reserved() <= before


def test_a_call_during_another_threads_capture_just_runs():
    x, met = torch.ones(8, device="ocl"), threading.Event()
    first, second = replayed(lambda x: hooked(x) * 2), replayed(lambda x: x * 3)
    first(x), second(x)

    def meanwhile():
        assert torch.ocl.is_current_stream_capturing()
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(lambda: second(x).tolist()).result() == [3] * 8
        met.set()

    hooks.append(meanwhile)
    assert [(first(x)[0].item(), second(x)[0].item()) for _ in range(3)] == [(4, 3)] * 3
    assert met.is_set()


def test_an_error_during_the_capture_is_raised_and_a_wait_is_not():
    def fail():
        raise RuntimeError("only once")

    function, x = replayed(lambda x: hooked(x) * 2), torch.ones(8, device="ocl")
    function(x), hooks.append(fail)
    with pytest.raises(RuntimeError, match="only once"):
        function(x)
    hooks.append(x.cpu)
    assert [function(x)[0].item() for _ in range(3)] == [4] * 3
