from functools import partial

import pytest
import torch
from helpers import assert_matches, count_launches, random
from torch.optim import SGD, Adam, AdamW


def step_thrice(make, parameters, grads, **attributes):
    optimizer = make(parameters)
    vars(optimizer).update(attributes)
    for step in range(3):
        for parameter, grad in zip(parameters, grads, strict=True):
            parameter.grad = (grad * (3 - step)).to(parameter)
        optimizer.step()
    return parameters


@pytest.mark.parametrize(
    "kind, options, dtype",
    [
        (SGD, {}, torch.float32),
        (SGD, {"momentum": 0.9, "dampening": 0.1, "maximize": True}, torch.float32),
        (SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}, torch.float16),
        (Adam, {"weight_decay": 0.1, "amsgrad": True, "betas": (0.0, 0.5)}, torch.float32),
        (AdamW, {}, torch.float32),
        (AdamW, {"maximize": True}, torch.bfloat16),
    ],
)
def test_fused_matches_the_plain_optimizer(kind, options, dtype):
    start, grads = (
        [random(n, 7, dtype=dtype).t() for n in (5000, *range(1, 30))] for _ in range(2)
    )
    got = step_thrice(
        lambda p: kind(p, 0.01, fused=True, **options), [t.to("ocl") for t in start], grads
    )
    want = step_thrice(lambda p: kind(p, 0.01, **options), [t.double() for t in start], grads)
    for mine, theirs in zip(got, want, strict=True):
        assert_matches(mine, theirs, dtype)


@pytest.mark.parametrize("overflowed", [0.0, 1.0])
def test_loss_scaling_and_a_tensor_rate(overflowed):
    start, grad, rate = random(99), random(99), torch.tensor(0.01, device="ocl")
    scaling = {
        "grad_scale": torch.tensor(8.0, device="ocl"),
        "found_inf": torch.tensor(overflowed, device="ocl"),
    }
    [got] = step_thrice(
        lambda p: Adam(p, rate, eps=1, fused=True), [start.to("ocl")], [8 * grad], **scaling
    )
    [want] = (
        [start]
        if overflowed
        else step_thrice(lambda p: Adam(p, 0.01, eps=1), [start.clone()], [grad])
    )
    assert_matches(got, want)


def test_a_gradient_of_another_layout_is_refused():
    weight = torch.ones(3, 4, device="ocl")
    weight.grad = torch.ones(4, 3, device="ocl").t()
    with pytest.raises(RuntimeError, match="same dtype, device and layout"):
        SGD([weight], 0.1, fused=True).step()
    assert weight.cpu().eq(1).all()


@pytest.mark.parametrize(
    "make",
    [
        partial(torch.optim.AdamW, lr=0.1, amsgrad=True),
        partial(torch.optim.Adam, lr=0.1, weight_decay=0.1, maximize=True),
        partial(torch.optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.1, nesterov=True),
    ],
    ids=["AdamW", "Adam", "SGD"],
)
def test_a_default_step_is_one_pass_and_keeps_its_usual_state(make):
    ours = [torch.randn(size).to("ocl").requires_grad_() for size in (5, 300)]
    theirs = [p.detach().cpu().requires_grad_() for p in ours]
    optimizers = make(ours), make(theirs)
    # In the third step one parameter has no gradient, after which their counts differ.
    for step in range(4):
        for mine, other in zip(ours, theirs, strict=True):
            other.grad = None if step == 2 and len(other) == 5 else torch.randn_like(other)
            mine.grad = None if other.grad is None else other.grad.to("ocl")
        version = ours[1]._version
        launches = count_launches(optimizers[0].step)
        optimizers[1].step()
        assert ours[1]._version > version and (step != 1 or launches <= 2)
    states = [optimizer.state_dict()["state"] for optimizer in optimizers]
    torch.testing.assert_close([ours, states[0]], [theirs, states[1]], check_device=False)
    assert all(state["step"].is_cpu for state in states[0].values() if "step" in state)
