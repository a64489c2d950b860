import itertools

import pytest
import torch
from helpers import run_code
from hypothesis import given
from hypothesis import strategies as st

MIB = 2**20


def new(size):
    return torch.empty(size, dtype=torch.uint8, device="ocl")


def test_statistics_follow_tensors(no_garbage):
    torch.ocl.empty_cache()
    torch.ocl.reset_peak_memory_stats()
    before, reserved = torch.ocl.memory_allocated(), torch.ocl.memory_reserved()
    x = new(64 * MIB)
    assert torch.ocl.memory_allocated() == before + 64 * MIB
    free, total = torch.ocl.mem_get_info()
    assert total - free == torch.ocl.memory_reserved() == reserved + 64 * MIB
    assert f"{before + 64 * MIB:,}" in torch.ocl.memory_summary()
    del x
    assert torch.ocl.memory_allocated() == before
    assert torch.ocl.max_memory_allocated() == before + 64 * MIB
    torch.ocl.empty_cache()
    assert torch.ocl.memory_reserved() == reserved < torch.ocl.max_memory_reserved()


def test_blocks_are_split_merged_and_reused(no_garbage):
    torch.ocl.empty_cache()
    address = new(90 * MIB).data_ptr()
    thirds = [new(30 * MIB) for _ in range(3)]
    assert [t.data_ptr() - address for t in thirds] == [0, 30 * MIB, 60 * MIB]
    del thirds
    assert new(90 * MIB).data_ptr() == address


@given(st.lists(st.tuples(st.sampled_from([1, 513, 300_000, MIB + 1, 7 * MIB]), st.integers(0, 9))))
def test_live_blocks_never_overlap(steps):
    live = {}
    for size, slot in steps:
        live[slot] = new(size)
        spans = sorted((t.data_ptr(), t.data_ptr() + len(t)) for t in live.values())
        assert all(a[1] <= b[0] for a, b in itertools.pairwise(spans))


def test_a_tensor_above_the_buffer_cap_is_refused():
    with pytest.raises(torch.OutOfMemoryError, match="caps a single buffer at"):
        new(torch.ocl.get_device_properties().max_buffer_size + 1)


def test_the_cache_is_released_before_memory_runs_out():
    code = """
        limits = torch.ocl.get_device_properties()
        new = lambda size: torch.empty(size, dtype=torch.uint8, device="ocl")
        kept, share = torch.tensor([7]).to("ocl"), limits.total_memory // 10
        [new(share) for _ in range(9)]
        held = []
        try:
            while True:
                held.append(new(2 * share))
        except torch.OutOfMemoryError as error:
            print(len(held), "out of memory" in str(error), kept.item())
    """
    one_gigabyte = {"POCL_MEMORY_LIMIT": 1, "CL_CONFIG_CPU_FORCE_GLOBAL_MEM_SIZE": "1GB"}
    assert run_code(code, **one_gigabyte) == "4 True 7\n"


def test_pinned_memory():
    x = torch.arange(9.0).pin_memory()
    assert x.is_pinned()
    assert x[3:].is_pinned()
    assert not x.clone().is_pinned()
    back = x.to("ocl", non_blocking=True).to("cpu", non_blocking=True)
    torch.ocl.synchronize()
    assert back.is_pinned()
    assert back.equal(x)


def test_a_growing_tensor_leaves_little_in_the_cache():
    code = """
    cache, new = torch.zeros(8, 600, 1024, device="ocl"), torch.ones(8, 16, 1024, device="ocl")
    for _ in range(50):
        cache = torch.cat([cache, new], 1)
    assert torch.ocl.max_memory_reserved() <= 2 * torch.ocl.max_memory_allocated() + 64 * 2**20
    print(cache[:, :, 0].sum().item())
    """
    assert run_code(code) == "6400.0\n"
