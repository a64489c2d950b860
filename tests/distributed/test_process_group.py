import pytest
import ranks
import torch
from helpers import python, run_code


@pytest.fixture(scope="module", autouse=True)
def _ranks_take_the_gpu_schedule():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCH_OCL_SCHEDULE", "gpu")
        patch.delenv("CL_CONFIG_USE_VECTORIZER", raising=False)
        yield


@pytest.mark.parametrize("name", ranks.COLLECTIVES)
def test_a_collective_is_as_on_the_cpu(group, name):
    for dtype, columns, transposed in [
        (torch.float32, 5, False),
        (torch.float32, 1_100_003, False),  # several chunks
        (torch.float16, 7, True),
        (torch.bfloat16, 300_001, True),
        (torch.int64, 1, False),
    ]:
        group.run(ranks.same_as_gloo, name, dtype, columns, transposed)


def test_more_chunks_than_are_in_flight(group):
    group.run(ranks.same_as_gloo, "all_reduce SUM", torch.float32, 17_000_003, False)


def test_averages_and_flags(group):
    size = len(group.pipes)
    want = [size - 1, pytest.approx(40_000, rel=1e-3), (3 * size - 1) // 2, True, size - 1]
    assert group.run(ranks.averages) == [want] * size


def test_objects_and_subgroups(group):
    size = len(group.pipes)
    for rank, got in enumerate(group.run(ranks.objects_and_subgroups)):
        total = size + 1 if rank in (0, size - 1) else rank + 1
        assert got == (["x" * peer for peer in range(size)], [{"from": 1}], [10 + rank], total)


def test_work_is_asynchronous_and_follows_the_stream(group):
    size = len(group.pipes)
    assert group.run(ranks.asynchronous) == [[60 * size * size]] * size


def test_bad_arguments_leave_the_group_usable(group):
    assert group.run(ranks.bad_arguments)[0] == [len(group.pipes)] * 3


def test_a_bad_index_leaves_no_collective_out(group):
    size = len(group.pipes)
    sums = group.run(ranks.sums_after_a_bad_index)
    assert sums[:2] == [[size, 10 * size], ["RuntimeError", 10 * size]]


def test_communication_overlaps_the_backward_pass(group):
    first, *others = group.run(ranks.communication_overlaps_backward)
    assert first[0] and others == [first] * len(others)


@pytest.mark.sample(3)
def test_attention_keeps_batches_and_heads_sharded(group):
    assert group.run(ranks.sharded_attention)[0] == [True, True, False]


def test_sparse_gradients_are_averaged(group):
    size = len(group.pipes)
    assert group.run(ranks.sparse_gradients) == [[2 * size, *[1] * size, 0]] * size


def test_a_sharded_checkpoint(group, tmp_path):
    group.run(ranks.sharded_checkpoint, tmp_path)
    assert (tmp_path / ".metadata").exists()


def test_under_the_shim(group):
    size = len(group.pipes)
    assert group.run(ranks.under_the_shim)[0] == (True, "ocl", "ocl", [size] * 2)


@pytest.mark.parametrize("how", ["stalls", "dies"])  # the last test of each group
def test_a_lost_rank_is_an_error(group, how):
    assert group.run(ranks.losing_a_rank, how)[0] == [1, 1, 1]


def test_default_and_mixed_backends_and_a_rank_that_never_joins():
    code = """
    import datetime, torch.distributed as dist
    for backend, device in (None, "cpu"), ("cpu:gloo", "cpu"), (None, "ocl"), ("cpu:gloo,ocl:ocl", "ocl"):
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
        net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2).to(device))
        net(torch.ones(2, device=device)).sum().backward()
        dist.barrier()
        print(net.module.bias.grad.tolist(), torch_ocl._C.started())
        dist.destroy_process_group()
    try:
        dist.init_process_group("ocl", None, datetime.timedelta(seconds=1), 2, 0, dist.HashStore())
    except RuntimeError as error:
        print("timeout" in str(error).lower())
    """
    assert run_code(code) == "[1.0, 1.0] False\n" * 2 + "[1.0, 1.0] True\n" * 2 + "True\n"


@pytest.mark.sample(4)
def test_the_example_matches_one_process(tmp_path):
    def train(*launcher, options=()):
        script = ("examples/distributed.py", "--steps", 5, "--save", tmp_path / "weights.pt")
        done = python(*launcher, *script, *options)
        assert "Time stats" not in done.stderr
        words = done.stdout.split()
        return torch.load(tmp_path / "weights.pt"), int(words[words.index("take") + 1])

    torchrun = (
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    )
    (want, whole), (got, _), (sharded, half) = (
        train(),
        train(*torchrun),
        train(*torchrun, options=["--fsdp"]),
    )
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(sharded, want)
    assert half == pytest.approx(whole / 2, rel=0.05)
