"""Seeded random programs of views, mutation, indexing and dropout: compiled, replayed and eager."""

import random

import pytest
import torch
from comparison import assert_as_good, gradients
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("error:torch.compile cannot generate")

# Each takes square matrices a and b and a vector of indices i, and gives a square matrix.
STEPS = [
    "a + b * 0.5",
    "(a * b).tanh()",
    "a.relu() - b",
    "torch.where(a > 0.25, b, a)",
    "a @ b / len(a)",
    "a.softmax(1) + b",
    "a - b.mean(0)",
    "a * b.sum(1, keepdim=True).sigmoid()",
    "a.cumsum(1) / len(a)",
    "a.T",
    "a.flip(0)",
    "a.roll(2, 1)",
    "a[1:2].expand_as(a)",
    "a.T.reshape(-1).view(a.shape)",
    "torch.cat([a[2:], b[:2]])",
    "torch.nn.functional.pad(a[:, 1:], (1, 0))",
    "a.triu()",
    "a[i]",
    "a[:, i]",
    "a[i[:, None], i]",
    "a[torch.arange(len(a), device=a.device) * 1_000_000_007 % len(a)]",
    "a.gather(1, i.expand_as(a))",
    "a.index_add(0, i, b)",
    "a.scatter_add(1, i.expand_as(a), b)",
    "a.index_put((i,), b, accumulate=True)",
    "torch.zeros_like(a).index_put((i,), b, accumulate=True) + a",
    "(a * 2).index_put_((i, i), b[0], accumulate=True)",
    "a.index_put((i[:1],), b[:1])",
    "change(a.clone(), lambda t: t[1:].mul_(b[:-1]))",
    "change(a + 1, lambda t: t.T[0].add_(b[1]))",
    "change(a * 2, lambda t: t.diagonal().zero_())",
    "change(a - b, lambda t: t[:, ::2].index_add_(0, i, b[:, ::2]))",
    "change(a @ b / len(a), lambda t: t[1:].copy_(t[:-1].clone()))",
    "a * a.detach().contiguous().view(torch.int32).lt(0)",
    "a + state.add_(b.detach())",
    "a + state.index_put_((i,), b.detach(), accumulate=True)",
    "a + state[1].copy_(b.detach()[0])",
    "a + state[1:].copy_(state[:-1].clone())[0]",
    "a + state.copy_(state.T.clone())",
]


def change(tensor, how):
    how(tensor)
    return tensor


def write_program(choices, steps=STEPS, is_chain=False):
    """In a chain each step needs the one before, so no compiler can drop a draw or move it."""
    lines, count = ["def program(v0, v1, i, state):"], choices.randint(3, 7)
    for number in range(2, 2 + count):
        a, b = max(choices.randrange(number), choices.randrange(number)), choices.randrange(number)
        a = number - 1 if is_chain else a
        lines += [f"    a, b = v{a}, v{b}", f"    v{number} = {choices.choice(steps)}"]
    return "\n".join([*lines, f"    return v{1 + count} * 1, v{choices.randint(2, count)} * 1"])


SLOW = pytest.mark.slow, pytest.mark.once


@pytest.mark.parametrize("seed", [pytest.param(n, marks=SLOW * (n >= 3)) for n in range(2000)])
def test_a_random_program(seed):
    choices = random.Random(seed)
    source, scope = write_program(choices), {"torch": torch, "change": change}
    print(source)
    exec(source, scope)
    torch.compiler.reset()
    dynamic, grad = choices.random() < 0.3, choices.random() < 0.6
    compiled = torch.compile(scope["program"], fullgraph=True, dynamic=dynamic)
    for size in choices.sample([5, 8, 19, 33], 1 + dynamic):
        given = torch.randn(3, size, size), torch.randint(size, (size,))

        def evaluate(function, device, dtype=torch.float32, given=given):
            x, y, state = (part.to(device, dtype, copy=True) for part in given[0])
            leaves = [x.requires_grad_(grad), y.requires_grad_(grad)]
            results = function(*leaves, given[1].to(device), state)
            return [*results, state, *gradients(results, leaves)]

        want = evaluate(scope["program"], "cpu")
        assert_as_good(evaluate(compiled, "ocl"), want, lambda want=want: want)


DRAWING = [
    "F.dropout(a, 0.3) + b",
    "keep(lambda a, b: b * torch.normal(a.detach()) + a, a, b)",
    "keep(lambda a, b: F.dropout(a @ b / len(a), 0.3).tanh(), a, b)",
    "keep(lambda a, b: F.dropout(F.dropout(a).sin() * b), a, b)",
    "keep(lambda a, b: (a * b).sigmoid(), a, b)",
    "keep(lambda a, b: attend(a, b, 0.0), a, b)",
    "keep(lambda a, b: attend(a, b, 0.25), a, b)",
]
WAYS = ["captured", "compiled", "reduce-overhead", "compiled and captured"]


def attend(a, b, dropout):
    a, b = a.contiguous()[None, None], b[None, None]  # a later mask follows the order in memory
    return torch.nn.functional.scaled_dot_product_attention(a, b, b, dropout_p=dropout)[0, 0].tanh()


@pytest.mark.parametrize("seed", [pytest.param(n, marks=SLOW * (n >= 4)) for n in range(500)])
@torch._inductor.config.patch(fallback_random=True)  # which draws eager's numbers
def test_a_random_program_that_draws(seed):
    """The reference is eager on the device, for its random numbers, and has no checkpoint."""
    choices, way = random.Random(seed), WAYS[seed % 4]
    source = write_program(choices, STEPS + DRAWING * 5, is_chain=True)
    print(way, source)
    torch.compiler.reset()
    size = choices.choice([8, 19])
    batches, indices = torch.randn(4, 3, size, size), torch.randint(size, (size,)).to("ocl")

    def run(keep, way=""):
        scope = {"torch": torch, "F": torch.nn.functional, "change": change, "attend": attend}
        exec(source, scope := scope | {"keep": keep})
        program = scope["program"]
        if way not in ("", "captured"):
            program = torch.compile(program, fullgraph=True, mode=way if "-" in way else None)
        x, y, state = (part.to("ocl") for part in batches[0])
        leaves = [x.requires_grad_(), y.requires_grad_()]

        def step():
            results = program(x, y, indices, state)
            loss = sum(result.sin().sum() for result in results)
            grads = torch.autograd.grad(loss + (x + y).sum(), leaves)
            return [t.detach() for t in (*results, state, *grads)]

        if "captured" in way:
            step()
            with torch.ocl.graph(graph := torch.ocl.Graph()):
                kept = step()
        torch.manual_seed(seed)
        for batch in batches:
            for target, part in zip((x, y, state), batch, strict=True):
                target.detach().copy_(part)
            results = (graph.replay() or kept) if "captured" in way else step()
            yield from [t.cpu() for t in results]

    want = list(run(lambda function, *inputs: function(*inputs)))
    got = list(run(lambda *call: checkpoint(*call, use_reentrant=False), way))
    assert_as_good(got, want, lambda: want)
