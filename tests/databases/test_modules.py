"""Every module of ModuleInfo, forward and backward, against the CPU."""

import copy
from functools import partial

import pytest
import torch
from comparison import assert_as_good, assert_drawn_alike, gradients, in_float64, placed, tensors_in
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_map_only

SAMPLES = 8


def evaluate(module, given, device, wide=False):
    module = copy.deepcopy(module).to(device, torch.float64 if wide else torch.float32)
    arguments, named = placed(
        (given.args, given.kwargs), device, in_float64 if wide else torch.clone
    )
    # Inputs are not leaves, as some modules change them.
    results = tensors_in(module(*tree_map_only(torch.Tensor, torch.clone, arguments), **named))
    return [
        *results,
        *module.buffers(),
        *gradients(results, (arguments, named, list(module.parameters()))),
    ]


@pytest.mark.sample(20)
@pytest.mark.parametrize("mode", ["train", "eval"])
@pytest.mark.parametrize("info", module_db, ids=lambda info: info.name)
def test_module(info, mode):
    inputs = info.module_inputs_func(info, "cpu", torch.float32, True, mode == "train")
    assert inputs
    drawn = []
    for sample in inputs[:: len(inputs) // SAMPLES + 1]:
        recipe, given = sample.constructor_input, sample.forward_input
        module = info.module_cls(*recipe.args, **recipe.kwargs).train(mode == "train")
        state = torch.get_rng_state()
        want = evaluate(module, given, "cpu")
        certain = state.equal(torch.get_rng_state())
        got = evaluate(module, given, "ocl")
        assert_as_good(got, want, lambda m=module, g=given: evaluate(m, g, "cpu", True), certain)
        drawn += [] if certain else [partial(evaluate, module, given)]
    if drawn:
        assert_drawn_alike(drawn[0])
