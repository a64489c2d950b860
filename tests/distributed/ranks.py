"""What the ranks of test_process_group.py run."""

import contextlib
import copy
import os
import time
import traceback
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn

from torch_ocl import shim

OPS = dist.ReduceOp
gloo = None


def serve(pipe, rank, size, folder, backend):
    global gloo
    torch.set_num_threads(1)
    torch.ocl.set_device(rank % torch.ocl.device_count())
    dist.init_process_group(backend, f"file://{folder}/store", timedelta(seconds=120), size, rank)
    gloo = dist.new_group(backend="gloo")
    with contextlib.suppress(EOFError):
        while True:
            function, arguments = pipe.recv()
            try:
                pipe.send((None, function(rank, size, *arguments)))
            except BaseException:
                pipe.send((traceback.format_exc(), None))


def _all_reduce(op):
    return lambda make, rank, size, group: dist.all_reduce(make(), op, group)


def _reduce(make, rank, size, group):
    x = make()
    dist.reduce(x, 1, OPS.SUM, group)
    if rank != 1:
        x.zero_()  # Gloo leaves partial sums here


def _parts(make, size, wanted=True):
    return [make() for _ in range(size)] if wanted else None


def _all_to_all_unevenly(make, rank, size, group):
    taken, given = [rank + peer for peer in range(size)], [peer + rank for peer in range(size)]
    dist.all_to_all_single(make(sum(taken)), make(sum(given)), taken, given, group)


def _all_to_all(make, rank, size, group):
    outputs, inputs = _parts(make, size), _parts(make, size)
    if group is None:
        return dist.all_to_all(outputs, inputs)
    whole = torch.stack(outputs)  # not every Gloo has the form with lists
    dist.all_to_all_single(whole, torch.stack(inputs), group=group)
    torch._foreach_copy_(outputs, whole.unbind())


def _ring(make, rank, size, group):
    """Every rank sends before it receives."""
    sent = dist.isend(make(), (rank + 1) % size, group, tag=5)
    source = dist.recv(make(), None if rank else size - 1, group, tag=5)
    sent.wait()
    assert source == (rank - 1) % size


COLLECTIVES = {
    "broadcast": lambda make, rank, size, group: dist.broadcast(make(), 1, group),
    **{f"all_reduce {name}": _all_reduce(getattr(OPS, name)) for name in ("SUM", "MAX", "PRODUCT")},
    "reduce": _reduce,
    "scatter": lambda make, rank, size, group: dist.scatter(
        make(), _parts(make, size, rank == 1), 1, group
    ),
    "gather": lambda make, rank, size, group: dist.gather(
        make(), _parts(make, size, rank == 1), 1, group
    ),
    "all_gather": lambda make, rank, size, group: dist.all_gather(
        _parts(make, size), make(), group
    ),
    "all_gather_into_tensor": lambda make, rank, size, group: dist.all_gather_into_tensor(
        make(2 * size), make(), group
    ),
    "reduce_scatter": lambda make, rank, size, group: dist.reduce_scatter(
        make(), _parts(make, size), group=group
    ),
    "reduce_scatter_tensor": lambda make, rank, size, group: dist.reduce_scatter_tensor(
        make(), make(2 * size), group=group
    ),
    "all_to_all": _all_to_all,
    "all_to_all_single": lambda make, rank, size, group: dist.all_to_all_single(
        make(size), make(size), group=group
    ),
    "all_to_all_single unevenly": _all_to_all_unevenly,
    "send and recv": _ring,
}


def same_as_gloo(rank, size, name, dtype, columns, transposed):
    def tensors_after(device, group):
        generator, made = torch.Generator().manual_seed(rank), []

        def make(rows=2):
            x = torch.randint(-3, 4, (rows, columns), generator=generator).to(dtype)
            made.append(
                x.T.contiguous().to(device).T if transposed and group is None else x.to(device)
            )
            return made[-1]

        COLLECTIVES[name](make, rank, size, group)
        return made

    for got, want in zip(tensors_after("ocl", None), tensors_after("cpu", gloo), strict=True):
        assert got.is_ocl and got.cpu().equal(want)


def _own(value, dtype=torch.float32, count=3):
    return torch.full((count,), value, dtype=dtype, device="ocl")


def averages(rank, size):
    tensors = [_own(rank * 2.0), _own(40_000, torch.float16), _own(rank * 3 + 1, torch.int16)]
    for tensor in tensors:
        dist.all_reduce(tensor, OPS.AVG)
    flags, part = _own(rank == 1, torch.bool), _own(0.0)
    dist.all_reduce(flags)
    dist.reduce_scatter_tensor(part, _own(rank * 2.0, count=3 * size), OPS.AVG)
    return [tensor[0].item() for tensor in (*tensors, flags, part)]


def objects_and_subgroups(rank, size):
    everyone, message, share = [None] * size, [{"from": rank}], [None]
    dist.all_gather_object(everyone, "x" * rank)
    dist.broadcast_object_list(message, 1)
    dist.scatter_object_list(share, list(range(10, 10 + size)), 0)
    dist.gather_object(rank, gathered := [None] * size if rank == 0 else None)
    assert rank or gathered == list(range(size))
    dist.barrier()
    ends, x = dist.new_group([0, size - 1]), _own(rank + 1.0)
    if rank in (0, size - 1):
        dist.all_reduce(x, group=ends)
    uneven = [_own(0.0, count=peer + 1) for peer in range(size)]
    dist.all_gather(uneven, _own(float(rank), count=rank + 1))
    assert [part.tolist() for part in uneven] == [[peer] * (peer + 1) for peer in range(size)]
    return everyone, message, share, x[0].item()


def asynchronous(rank, size):
    """Rank 0 joins only once the others have seen their work pending."""
    side = torch.ocl.Stream()
    with torch.ocl.stream(side):
        x = torch.zeros(1 << 20, device="ocl")
        for _ in range(30):
            x += 1
        if rank == 0:
            dist.barrier(gloo)
        work = dist.all_reduce(x, async_op=True)
        if rank:
            assert not work.is_completed()
            dist.barrier(gloo)

    def again(future):
        doubled = future.value()[0] * 2
        dist.all_reduce(doubled)
        return doubled

    return work.get_future().then(again).wait().unique().tolist()


def bad_arguments(rank, size):
    x = _own(1.0)
    for kind, text, call in [
        (
            ValueError,
            "do not make a whole of 7",
            lambda: dist.all_gather_into_tensor(_own(0, count=7), x),
        ),
        (ValueError, "a tensor for each of", lambda: dist.all_gather([x], x)),
        (TypeError, "bitwise", lambda: dist.all_reduce(x, OPS.BXOR)),
    ]:
        with pytest.raises(kind, match=text):
            call()
    dist.all_reduce(x)
    return x.tolist()


def _net():
    torch.manual_seed(0)
    return nn.Sequential(*(nn.Sequential(nn.Linear(512, 512), nn.Tanh()) for _ in range(3)))


def sparse_gradients(rank, size):
    table = nn.Embedding(size + 2, 1, sparse=True).to("ocl")
    model = nn.parallel.DistributedDataParallel(table)
    model(torch.tensor([0, 0, rank + 1], device="ocl")).sum().mul(size).backward()
    assert table.weight.grad.is_sparse and table.weight.grad.is_ocl
    return table.weight.grad.to_dense().flatten().tolist()


def communication_overlaps_backward(rank, size):
    net, events = _net().to("ocl"), []
    model = nn.parallel.DistributedDataParallel(net, bucket_cap_mb=1)

    def hook(state, bucket):
        work = dist.all_reduce(bucket.buffer(), OPS.AVG, async_op=True)
        events.append(work)
        return work.get_future().then(lambda future: future.value()[0])

    def before_last_layer(_):
        if events:
            events[0].wait()  # it ends while the backward pass stands still
            events.append("done early")

    model.register_comm_hook(None, hook)
    net[0][0].weight.register_hook(before_last_layer)
    for _ in range(2):  # the first pass has one bucket
        events.clear()
        model(torch.full((2, 512), rank / 9, device="ocl")).sum().backward()
    return "done early" in events, net[0][0].weight.grad.sum().item()


def sharded_checkpoint(rank, size, folder):
    import torch.distributed.checkpoint as checkpoint
    from torch.distributed.fsdp import fully_shard

    mesh = dist.init_device_mesh("ocl", (size,))
    plain = _net()
    saved = fully_shard(copy.deepcopy(plain), mesh=mesh)
    checkpoint.save(saved.state_dict(), checkpoint_id=folder)
    with torch.device("meta"):
        loaded = fully_shard(_net(), mesh=mesh).to_empty(device="ocl")
    loaded[0][0].reset_parameters()
    drawn = loaded[0][0].weight.full_tensor()
    assert len(drawn[:, 0].unique()) > 500  # each shard has numbers of its own
    checkpoint.load(loaded.state_dict(), checkpoint_id=folder)
    for got, want in zip(loaded.parameters(), plain.parameters(), strict=True):
        assert got.full_tensor().cpu().equal(want)


def under_the_shim(rank, size):
    shim.enable()
    try:
        group, x = dist.new_group(backend="nccl"), torch.ones(2, device="cuda")
        dist.all_reduce(x, group=group)
        mesh = dist.init_device_mesh("cuda", (size,))
        return dist.is_nccl_available(), dist.get_backend(group), mesh.device_type, x.tolist()
    finally:
        shim.disable()


def losing_a_rank(rank, size, how):
    group, x = dist.new_group(timeout=timedelta(seconds=3)), _own(1.0)
    if rank == size - 1:
        return os._exit(1) if how == "dies" else time.sleep(4)
    with pytest.raises(RuntimeError):
        dist.all_reduce(x, group=group)
    return x.tolist()


def sums_after_a_bad_index(rank, size):
    x, sums = torch.ones(3, device="ocl"), []
    if rank == 1:
        x[torch.tensor([9], device="ocl")]
    for factor in (1, 10):
        dist.all_reduce(y := x * factor)
        try:
            sums.append(y[0].item())
        except RuntimeError:
            sums.append("RuntimeError")
    return sums


def sharded_attention(rank, size):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Shard, distribute_tensor

    mesh, attend = (
        init_device_mesh("ocl", (size,)),
        torch.nn.functional.scaled_dot_product_attention,
    )
    torch.manual_seed(0)
    tensors, bias = [torch.randn(6, heads, 9, 8) for heads in (12, 6, 6)], torch.randn(6, 1, 9, 9)
    whole = attend(*(x.requires_grad_() for x in tensors), bias, enable_gqa=True)
    want, splits = [whole, *torch.autograd.grad(whole.square().sum(), tensors)], []
    for dim in (0, 1, 2):
        given = [
            distribute_tensor(x.detach().to("ocl"), mesh, [Shard(dim)]).requires_grad_()
            for x in tensors
        ]
        out = attend(*given, distribute_tensor(bias.to("ocl"), mesh), enable_gqa=True)
        got = [out, *torch.autograd.grad(out.square().sum(), given)]
        torch.testing.assert_close([x.full_tensor().cpu() for x in got], want, rtol=1e-4, atol=1e-4)
        splits.append(out.placements[0].is_shard(dim))
    return splits
