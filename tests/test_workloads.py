"""The list of workloads, and its comparison and timer."""

import math
from collections import Counter

import pytest
import torch
from helpers import python

from _torch_ocl_workloads.catalog import WORKLOADS
from _torch_ocl_workloads.measure import difference, in_turns
from _torch_ocl_workloads.workload import Use, forward


@pytest.mark.parametrize("use", Use.__members__.values())
def test_no_row_hides_another(use):
    assert set(Counter(name for uses, name, _ in WORKLOADS if uses & use).values()) == {1}


def test_the_list_does_not_load_the_backend():
    code = "import sys, tools.bench.sides; print('torch_ocl' in sys.modules)"
    assert python("-c", code, TORCH_DEVICE_BACKEND_AUTOLOAD=0).stdout == "False\n"


@pytest.mark.parametrize(
    "error, tolerance, verdict",
    [
        (2**-9, {}, None),
        (1, {}, "the gradient 1 is off by 1 of its size"),
        (math.nan, {}, "the gradient 1 is off by nan of its size"),
        (2**-9, {torch.float16: 0}, "the gradient 1 differs in 1 of 1000000 exact values"),
    ],
)
def test_one_wrong_element_among_many_is_found(error, tolerance, verdict):
    want, got = torch.ones(10**6), torch.ones(10**6)
    got[7] += error
    workload = forward(torch.neg, dtype=torch.float16, tolerance=tolerance)
    assert difference(workload, [want, got], [want, want]) == verdict


def test_timers_take_turns_in_batches_of_equal_length():
    calls = []
    timers = [lambda n, each=each: calls.append(n) or each for each in (0.01, 0.5)]
    assert in_turns(timers, turns=2, batch=0.1) == [[0.01] * 2, [0.5] * 2]
    assert calls == [1, 1, 10, 1, 10, 1]
