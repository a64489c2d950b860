"""Each fault ends in the right answer or a clear exception, and leaves tensors as they were."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from expecttest import assert_expected_inline
from helpers import message_of, python, run_code

MIB = 2**20


def test_failures_of_the_driver(faulty, tmp_path):
    code = """
    import os
    torch_ocl._C.skip_matrix_self_test()
    kept = torch.arange(3.0).to("ocl")
    kept.neg()
    for fault, use in [
        ("clBuildProgram=-11", lambda: kept.abs()),
        ("clEnqueueNDRangeKernel=-5", lambda: kept.neg_()),
        ("clCreateBuffer=-4", lambda: torch.empty(1 << 24, device="ocl")),
        ("clWaitForEvents=-14", lambda: kept.cpu()),
        ("clEnqueueNDRangeKernel=-2", lambda: kept.neg_()),
    ]:
        os.environ["FAULT"] = fault
        try:
            use()
        except RuntimeError as error:
            text = str(error).replace(torch.ocl.get_device_name(), "NAME")
            print(type(error).__name__, ". ".join(text.split(". ")[:2]))
        del os.environ["FAULT"]
        assert kept.abs().tolist() == [0, 1, 2]
    """
    assert_expected_inline(
        run_code(
            code, TORCH_OCL_LOADER=faulty, TORCH_OCL_CACHE_DIR=tmp_path, TORCH_OCL_COMPILERS=0
        ),
        """\
RuntimeError The driver of ocl:0 (NAME) could not compile the kernel pointwise. Please report this with the output of `python -m torch_ocl info`
RuntimeError clEnqueueNDRangeKernel failed with CL_OUT_OF_RESOURCES on ocl:0 (NAME). The device ran out of memory or was reset: try a smaller batch.
OutOfMemoryError OpenCL out of memory. ocl:0 (NAME) is full
RuntimeError clWaitForEvents failed with CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST on ocl:0 (NAME). The device was lost or reset, so results on it cannot be trusted
RuntimeError clEnqueueNDRangeKernel failed with CL_DEVICE_NOT_AVAILABLE on ocl:0 (NAME). The device was lost or reset, so results on it cannot be trusted
""",
    )


def test_the_memory_fraction_is_enforced(no_garbage):
    kept, total = torch.ones(3, device="ocl"), torch.ocl.get_device_properties().total_memory
    torch.ocl.empty_cache()
    torch.ocl.set_per_process_memory_fraction((torch.ocl.memory_reserved() + 100 * MIB) / total)
    try:
        for size in (60, 70, 80):  # each fits only once the one before has left the cache
            torch.empty(size * MIB, dtype=torch.uint8, device="ocl")
        text = message_of(torch.OutOfMemoryError, torch.empty, 30 * MIB, device="ocl")
    finally:
        torch.ocl.set_per_process_memory_fraction(1)
    assert "120" in text and "set_per_process_memory_fraction" in text
    assert kept.tolist() == [1, 1, 1]
    assert "between 0 and 1" in message_of(ValueError, torch.ocl.set_per_process_memory_fraction, 2)


NEGATE = """
torch_ocl._C.skip_matrix_self_test()  # whose programs would share the cache
assert torch.tensor([2]).to('ocl').neg().item() == -2
print(torch.ocl.kernel_cache_stats()["builds"])
"""


def test_a_full_disk(faulty, tmp_path):
    code = "import torch, torch_ocl" + NEGATE + "torch_ocl._C.save_tuning()"
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {faulty}"
    cache = tmp_path / "ours"
    done = python(
        "-c", code, status=1, LD_PRELOAD=preloaded, FAULT="disk=1", TORCH_OCL_CACHE_DIR=cache
    )
    assert done.stdout == "1\n"
    assert "cannot write to its kernel cache" in done.stderr
    assert "tuning-" in done.stderr.splitlines()[-1]
    assert not list(cache.iterdir())


def test_eight_writers_then_stale_and_untrusted_entries(tmp_path, tmp_path_factory):
    caches = {"TORCH_OCL_CACHE_DIR": tmp_path, "POCL_CACHE_DIR": tmp_path_factory.mktemp("pocl")}

    def builds(code=""):
        return int(run_code(NEGATE + code, **caches))

    tune = "torch_ocl._C.set_tuning({'key': 'value'}); torch_ocl._C.save_tuning()"
    with ThreadPoolExecutor(8) as pool:
        assert 1 in list(pool.map(builds, [tune] * 8))
    entry, tuning = sorted(tmp_path.iterdir(), key=lambda path: path.suffix)
    assert builds("assert torch_ocl._C.tuning() == {'key': 'value'}") == 0
    assert entry.stat().st_mode & 0o777 == tuning.stat().st_mode & 0o777 == 0o600
    entry.chmod(0o666)
    tuning.write_text(tuning.read_text()[:-4])
    assert builds() == 1
    entry.write_bytes(entry.read_bytes().replace(b"program 1", b"program 0", 1))
    assert builds() == 1


def test_the_cache_drops_its_oldest_entries_and_nothing_else(tmp_path):
    entries = [tmp_path / f"{number:040x}.bin" for number in range(5)]
    for age, path in enumerate([*entries, tmp_path / "notes.bin"]):
        path.write_bytes(bytes(MIB))
        os.utime(path, (1000 - age, 1000 - age))
    run_code(NEGATE, TORCH_OCL_CACHE_DIR=tmp_path, TORCH_OCL_CACHE_SIZE=" 4 ")
    assert [path.exists() for path in entries] == [True, True, False, False, False]
    assert (tmp_path / "notes.bin").exists()


def test_signals_ctrl_c_and_exit_with_work_pending(tmp_path):
    code = """
    import os, signal, threading
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
    kept = torch.ones(3, device="ocl")
    x = torch.full((256, 256), 1 / 256, device="ocl")
    (x @ x).cpu()
    signal.raise_signal(signal.SIGUSR1)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        while True:
            x = x @ x
    except KeyboardInterrupt:
        print(kept.tolist(), x.sum().item())
    for _ in range(300):
        x = x @ x
    """
    cold = dict.fromkeys(("TORCH_OCL_CACHE_DIR", "POCL_CACHE_DIR"), tmp_path)
    assert run_code(code, **cold) == "handled\n[1.0, 1.0, 1.0] 256.0\n"


def test_data_loader_workers_after_the_device_has_started():
    total = torch.zeros((), device="ocl")
    for batch in torch.utils.data.DataLoader(torch.arange(8.0), 2, num_workers=2, pin_memory=True):
        total += batch.to("ocl", non_blocking=True).sum()
    assert total.item() == 28


def test_the_host_cannot_run_far_ahead():
    x, start = torch.zeros(1 << 18, device="ocl"), torch.ocl.Event()
    for _ in range(1000):
        x.add_(1)
    start.record()
    for _ in range(2 * 4096):
        x.add_(1)
    assert start.query()


def test_a_long_operator_is_split_for_the_watchdog():
    code = """
    def launches(function, *inputs):
        moved = [x.to("ocl") for x in inputs]
        before = torch_ocl._C.activity()["launches"]
        got = function(*moved)
        print(torch_ocl._C.activity()["launches"] - before > 1)
        torch.testing.assert_close(got.cpu(), function(*inputs), rtol=1e-3, atol=1e-3)

    units = torch.ocl.get_device_properties().multi_processor_count
    launches(torch.neg, torch.randn(units * 5_000_000))
    launches(torch.mm, torch.randn(units * 1100, 500), torch.randn(500, 600))
    """
    assert run_code(code, TORCH_OCL_SCHEDULE="gpu") == "True\nTrue\n"


def test_ten_thousand_steps_hold_memory_flat(no_garbage):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    net = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3)).to(
        "ocl"
    )
    optimizer, sizes = torch.optim.SGD(net.parameters(), 0.01), []
    x, labels = torch.randn(4, 8), torch.tensor([0, 1, 2, 0], device="ocl")
    for step in range(1, 10_001):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(x.to("ocl", non_blocking=True)), labels)
        loss.backward()
        optimizer.step()
        if step in (2000, 10_000):
            assert loss.item() < 0.5
            sizes.append((torch.ocl.memory_reserved(), torch.ocl.memory_allocated(), resident()))
    assert sizes[1][:2] == sizes[0][:2]
    assert sizes[1][2] - sizes[0][2] < 8 * MIB


def test_case_and_spaces_do_not_matter():
    code = """
    device = torch.ocl.get_device_properties()
    print(device.schedule, device.has_fp64, device.has_subgroups)
    """
    settings = {"TORCH_OCL_SCHEDULE": " GPU ", "TORCH_OCL_DISABLE": "FP64 , subgroups,"}
    assert run_code(code, **settings) == "gpu False False\n"
