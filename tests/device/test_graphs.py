import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_matches, message_of, random
from torch.utils.checkpoint import checkpoint

import torch_ocl
from torch_ocl import shim


def captured(function, **options):
    graph = torch.ocl.Graph()
    with torch.ocl.graph(graph, **options):
        assert torch.ocl.is_current_stream_capturing()
        result = function()
    assert not torch.ocl.is_current_stream_capturing()
    return graph, result


@pytest.fixture(params=["auto", "list", "buffer"])
def method(request, monkeypatch):
    monkeypatch.setenv("TORCH_OCL_REPLAY", request.param)
    return request.param


def test_a_capture_runs_nothing_and_each_replay_reads_anew(method, tmp_path):
    x, count = torch.zeros(5, 70, device="ocl"), torch.zeros((), device="ocl")
    graph, y = captured(lambda: (x * count.add_(1)).softmax(1).clone())
    assert count.item() == 0
    for turn in range(1, 10):
        given = random(5, 70)
        x.copy_(given)
        graph.replay()
        assert_matches(y, (given * turn).softmax(1))
    graph.debug_dump(tmp_path / "graph.txt")
    how, *steps = (tmp_path / "graph.txt").read_text().splitlines()
    assert how.startswith("replayed from a list" if method == "list" else "replayed")
    assert any(step.startswith("softmax") for step in steps)


def test_a_reset_frees_the_graphs_memory(no_garbage):
    x = torch.ones(2**22, device="ocl")
    torch.ocl.empty_cache()
    before = torch.ocl.memory_reserved()
    for _ in range(3):
        graph, y = captured(lambda: (x + 1) * 2)
        graph.replay()
        del y
        graph.reset()
        assert torch.ocl.memory_reserved() == before


def test_random_numbers_advance_as_in_eager(method):
    x = torch.ones(1000, device="ocl")
    graph, y = captured(lambda: F.dropout(x) + torch.randn_like(x))
    torch.manual_seed(3)
    want = [F.dropout(x) + torch.randn_like(x) for _ in range(3)]
    torch.manual_seed(3)
    for expected in want:
        graph.replay()
        assert y.equal(expected)


def test_training_steps():
    first = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3)).to(
        "ocl"
    )
    x, labels = random(4, 8).to("ocl"), torch.tensor([0, 1, 2, 0], device="ocl")

    def stepper(net, capturable=True):
        optimizer = torch.optim.Adam(net.parameters(), 0.1, capturable=capturable)

        def step():
            optimizer.zero_grad()
            F.cross_entropy(net(x), labels).backward()
            optimizer.step()

        step()
        return step

    second = copy.deepcopy(first)
    eager, (graph, _) = stepper(first), captured(stepper(second))
    for _ in range(4):
        eager(), graph.replay()
    for got, want in zip(second.parameters(), first.parameters(), strict=True):
        assert_matches(got, want.cpu())
    assert "capturable=True" in message_of(RuntimeError, captured, stepper(first, False))


def test_users_kernels_compiled_code_side_streams_and_pinned_copies():
    twice = torch_ocl.elementwise("2 * a", ["a"])
    fused = torch.compile(lambda x: x.sin() + 1)
    host, back = torch.zeros(6, pin_memory=True), torch.zeros(6, pin_memory=True)
    fused(host.to("ocl"))

    def step():
        x, side = host.to("ocl", non_blocking=True), torch.ocl.Stream()
        side.wait_stream(torch.ocl.current_stream())
        with torch.ocl.stream(side):
            y = twice(x)
        torch.ocl.current_stream().wait_stream(side)
        back.copy_(fused(y), non_blocking=True)

    graph, _ = captured(step)
    host.copy_(random(6))
    graph.replay()
    torch.ocl.synchronize()
    torch.testing.assert_close(back, (2 * host).sin() + 1)


def test_its_memory_is_private_until_it_is_reset(no_garbage):
    torch.ocl.empty_cache()
    x = torch.ones(1 << 20, device="ocl")
    before = torch.ocl.memory_reserved()
    graph, y = captured(lambda: (x + 1) * 2)
    others = [torch.full_like(x, 7) for _ in range(3)]
    graph.replay()
    assert [t[-1].item() for t in (y, *others)] == [4, 7, 7, 7]
    second, z = captured(lambda: x + 1, pool=graph.pool())
    assert second.pool() == graph.pool()
    del y, z, others
    graph.reset(), second.reset()
    torch.ocl.empty_cache()
    assert torch.ocl.memory_reserved() <= before


@pytest.mark.parametrize(
    "step, cause",
    [
        (lambda x: x.sum().item(), "aten::item waits"),
        (lambda x: x.nonzero(), "aten::nonzero waits"),
        (lambda x: x.cpu(), "aten::to waits for a copy"),
        (lambda x: torch.ocl.synchronize(), "waits for the device"),
        (lambda x: torch.linalg.eigvals(x.view(2, 2)), "aten::linalg_eigvals waits"),
        (lambda x: torch.ops.aten._test_optional_floatlist(x, [1] * 4), "runs on the CPU"),
    ],
)
def test_waiting_or_falling_back_is_refused_by_name(step, cause, allow_fallback):
    x = torch.ones(4, device="ocl")
    message = message_of(RuntimeError, captured, lambda: step(x))
    assert cause in message and "a graph cannot replay" in message
    assert (x + 1).tolist() == [2] * 4


def test_a_refusal_that_was_swallowed_stops_the_replay():
    x = torch.ones(1, device="ocl")
    graph, _ = captured(lambda: message_of(RuntimeError, x.item))
    assert "its capture failed: aten::item" in message_of(RuntimeError, graph.replay)


def test_a_bad_index_in_a_replay_raises(method):
    x, places = torch.ones(3, device="ocl"), torch.tensor([9], device="ocl")
    graph, _ = captured(lambda: x[places])
    with pytest.raises(RuntimeError, match="index 9"):
        graph.replay()
        torch.ocl.synchronize()


@pytest.mark.skipif(not hasattr(torch.accelerator, "Graph"), reason="this torch has none")
def test_through_torch_accelerator():
    x, graph = torch.ones(3, device="ocl"), torch.accelerator.Graph()
    with torch.Stream("ocl"), graph:
        x.mul_(2)
    graph.replay(), graph.replay()
    assert x.tolist() == [4] * 3


def test_under_the_shim():
    shim.enable()
    try:
        x, graph = torch.ones(3, device="cuda"), torch.cuda.CUDAGraph(keep_graph=True)
        with torch.cuda.graph(graph, pool=torch.cuda.graph_pool_handle()):
            x.add_(torch.cuda.is_current_stream_capturing())
        graph.instantiate()
        graph.replay()
        assert (
            torch.cuda.make_graphed_callables(torch.neg, (x.clone().requires_grad_(),))(x)[0] == -2
        )
    finally:
        shim.disable()
    assert x.tolist() == [2] * 3


def test_a_replay_follows_a_pinned_tensor_that_is_resized():
    ones, host = torch.ones(1000, device="ocl"), torch.zeros(1000, pin_memory=True)
    graph, _ = captured(lambda: host.copy_(ones, non_blocking=True))
    host.resize_(100_000), torch.ocl.synchronize()
    others = [torch.zeros(1000, pin_memory=True) for _ in range(4)]
    graph.replay(), torch.ocl.synchronize()
    assert host[:1000].eq(1).all() and not torch.stack(others).any()
    host.untyped_storage().resize_(0)
    assert "has lost its memory" in message_of(RuntimeError, graph.replay)


def test_graphed_callables_train_as_plain_ones():
    plain = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Tanh()).to("ocl")
    sample = random(3, 4).to("ocl").requires_grad_()
    graphed = torch.ocl.make_graphed_callables(copy.deepcopy(plain), (sample,))
    graphed[0].forward = None  # a replay runs no Python
    for batch in random(3, 3, 4):
        x = batch.to("ocl").requires_grad_()
        got, want = (
            [y := net(x), *torch.autograd.grad(y.square().sum(), [x, *net.parameters()])]
            for net in (graphed, plain)
        )
        for mine, theirs in zip(got, want, strict=True):
            assert_matches(mine, theirs.cpu())


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_draws_its_dropout_again(reentrant, method):
    x = torch.ones(1000, device="ocl", requires_grad=True)

    def step():
        x.grad = None
        y = checkpoint(F.dropout, x, use_reentrant=reentrant)
        y.sum().backward()
        return y.detach(), x.grad, torch.rand_like(x)

    torch.manual_seed(1)
    wanted = [[part.cpu() for part in step()] for _ in range(3)]
    graph, results = captured(step)
    torch.manual_seed(1)
    for want in wanted:
        graph.replay()
        assert results[0].equal(results[1]) and all(
            map(torch.equal, want, [r.cpu() for r in results])
        )


def test_a_seed_is_set_at_each_replay_and_a_state_is_read_at_each():
    def draw():
        state = torch.ocl.get_rng_state()
        first = torch.rand(9, device="ocl")
        torch.manual_seed(3)
        return state, first, torch.rand(9, device="ocl")

    want = draw()[2]
    graph, (state, first, second) = captured(draw)
    for seed in (5, 6):
        torch.manual_seed(seed), graph.replay(), torch.ocl.set_rng_state(state)
        assert second.equal(want) and first.equal(torch.rand(9, device="ocl"))
    graph.reset()
    assert "graph that is gone" in message_of(RuntimeError, torch.ocl.set_rng_state, state)


def test_a_number_is_assigned_through_a_mask_with_no_wait():
    def assign(x):
        out = torch.zeros(3, 6, 5, device=x.device)
        out[0][x > 0], out[1][:, x[0] > 0], out[2][x[:, 0] > 0] = 2.0, -1, x[1, 1]
        return out

    x = torch.zeros(6, 5, device="ocl")
    graph, out = captured(lambda: assign(x))
    x.copy_(random(6, 5)), graph.replay()
    assert out.cpu().equal(assign(x.cpu()))


@pytest.mark.parametrize("odd", [0.0, torch.inf, torch.nan])
@pytest.mark.parametrize("choose", [torch.max, torch.min, torch.median, torch.nanmedian])
def test_tied_elements_share_a_gradient_with_no_wait(choose, odd):
    def step(x):
        chosen = choose(x := x.detach().requires_grad_())
        return chosen.detach(), *torch.autograd.grad(chosen, x)

    given = torch.tensor([3, -1, 3, odd, -1, 1, 1, 1])
    x = torch.zeros(8, device="ocl")
    graph, results = captured(lambda: step(x))
    x.copy_(given), graph.replay()
    torch.testing.assert_close([t.cpu() for t in results], step(given), equal_nan=True)


def test_triangles_and_pairs_need_no_wait():
    def compute(x):
        shapes = [(4, 6, offset) for offset in (-9, -2, 0, 3, 9)]
        both = torch.tril_indices, torch.triu_indices
        return [F.pdist(x), *(make(*shape, device=x.device) for make in both for shape in shapes)]

    x = random(5, 3).to("ocl")
    graph, results = captured(lambda: compute(x))
    graph.replay()
    torch.testing.assert_close([t.cpu() for t in results], compute(x.cpu()))
