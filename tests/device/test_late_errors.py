"""Who hears of an error that a kernel finds, after its operator has returned."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import python


def spoilt():
    return torch.ones(4, device="ocl")[torch.tensor([9], device="ocl")]


def outcome(function):
    try:
        function()
    except RuntimeError as error:
        return "raised" if "index 9 is out of bounds" in str(error) else error
    return "fine"


def in_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(outcome, function).result()


def test_it_does_not_pass_for_the_end_of_a_dataset():
    class Data:
        def __getitem__(self, i):
            return torch.tensor([0, 9, 0][i]).to("ocl")

    table = torch.ones(4, device="ocl")
    assert outcome(lambda: [table.take(index) for index in Data()]) == "raised"


def test_every_thread_raises_until_the_one_that_caused_it_has():
    with ThreadPoolExecutor(1) as idle:
        idle.submit(torch.ocl.synchronize).result()
        y = spoilt()
        assert [in_new_thread(torch.ocl.synchronize), in_new_thread(y.item)] == ["raised"] * 2
        assert [outcome(y.item), outcome(torch.ocl.synchronize)] == ["raised", "fine"]
        assert idle.submit(outcome, torch.ocl.synchronize).result() == "fine"
    assert in_new_thread(torch.ocl.synchronize) == "fine"


def test_a_thread_that_has_ended_leaves_it_to_those_that_were_there():
    torch.ones(1, device="ocl").item()
    assert in_new_thread(spoilt) == "fine"
    assert [in_new_thread(torch.ocl.synchronize) for _ in range(2)] == ["raised", "fine"]
    assert [outcome(torch.ocl.synchronize) for _ in range(2)] == ["raised", "fine"]


def test_a_backward_pass_raises_it_for_its_caller():
    x = torch.ones(1, device="ocl", requires_grad=True)
    y = x * spoilt()
    y.register_hook(lambda grad: grad * grad.item())
    assert [outcome(y.backward), outcome(torch.ocl.synchronize)] == ["raised", "fine"]


@pytest.mark.parametrize("asked", ["event", "stream"])
def test_polling_for_a_copy_raises_it(asked):
    spoilt().to("cpu", non_blocking=True)
    stream = torch.ocl.current_stream()
    done = stream.query if asked == "stream" else stream.record_event().query

    def poll():
        while not done():
            pass

    assert [outcome(poll), outcome(poll)] == ["raised", "fine"]


def test_a_side_stream_raises_that_of_the_default_one():
    y = spoilt()
    with torch.ocl.stream(torch.ocl.Stream()):
        assert outcome((y + 1).item) == "raised"


def test_it_fails_a_process_that_never_waits(tmp_path):
    code = f"""
import torch
file = open({str(tmp_path / "log")!r}, "w")
file.write("kept")
torch.nn.Embedding(4, 4).to("ocl")(torch.tensor([9], device="ocl")).sum().backward()
"""
    assert "index 9 is out of bounds" in python("-c", code, status=1).stderr
    assert (tmp_path / "log").read_text() == "kept"


def test_python_exits_only_once_autograds_thread_is_idle():
    """A pass that fails on the CPU returns while that thread is still in Python."""
    code = """
import atexit, threading, time
atexit.register(lambda: print(dropped))  # which runs after ours
import torch

class Slow(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)

    @staticmethod
    def backward(ctx, grad):
        global dropped
        failed.wait()
        time.sleep(0.5)
        dropped = True
        return grad

def fail(grad):
    time.sleep(0.1)
    failed.set()
    raise ValueError

dropped, failed = False, threading.Event()
on_device = Slow.apply(torch.ones(1, device="ocl", requires_grad=True))
on_cpu = torch.ones(1, requires_grad=True) * 2
on_cpu.register_hook(fail)
try:
    torch.autograd.backward([on_device, on_cpu])
except ValueError:
    pass
"""
    assert python("-c", code, fresh=True).stdout == "True\n"
