import re

import pytest
import torch
from expecttest import assert_expected_inline
from helpers import python, run_code

from _torch_ocl_workloads import convolution
from _torch_ocl_workloads.workload import Workload
from torch_ocl import _C, _tuning
from torch_ocl._cli import tune

# Format version 1. Every later release must read this text.
TUNING_1 = (
    "torch-ocl tuning 1\n# a device\nconv3x3 y channels<=32 tiles<=64: winograd\nunknown: 7\n"
)
COUNT_LAUNCHES = """
    from torch_ocl import _C
    x = torch.ones(1, 8, 3, 3).to("ocl")
    assert torch.conv2d(x, x.expand(8, -1, -1, -1)).flatten().tolist() == __import__("pytest").approx([72] * 8)
    print(_C.activity()["launches"], _C.tuning_path())
"""


def test_a_stored_choice_is_followed_and_a_bad_file_is_ignored(tmp_path):
    launches, path = run_code(COUNT_LAUNCHES, TORCH_OCL_CACHE_DIR=tmp_path).split()
    assert launches == "1"
    (tmp_path / path).write_text(TUNING_1.replace("\n", "\r\n"))
    assert run_code(COUNT_LAUNCHES, TORCH_OCL_CACHE_DIR=tmp_path).split()[0] == "4"
    (tmp_path / path).write_text(TUNING_1[5:])
    assert run_code(COUNT_LAUNCHES, TORCH_OCL_CACHE_DIR=tmp_path).split()[0] == "1"


def test_the_command_stores_and_forgets(tmp_path):
    command = "-m", "torch_ocl", "tune", "32 channels, side 7, input"
    output = python(*command, TORCH_OCL_CACHE_DIR=tmp_path).stdout
    assert re.search(
        r"\[1/1\] 3x3 convolution of 32 channels, side 7, input gradient: (direct|winograd)", output
    )
    [file] = tmp_path.glob("tuning-*.txt")
    assert file.read_text().startswith("torch-ocl tuning 1\n")
    python(*command, "--reset", TORCH_OCL_CACHE_DIR=tmp_path)
    assert not file.exists()


@pytest.fixture
def restore_tuning():
    before = _C.tuning()
    yield
    _C.set_tuning(before)


def test_a_candidate_with_a_wrong_result_is_rejected(restore_tuning):
    def faulty(x, w):
        return torch.conv2d(x, w) + (x.is_ocl and "winograd" in _C.tuning().values())

    outcome = _tuning.search(Workload(faulty, [(8, 8, 3, 3)] * 2), {}, set())
    assert outcome.winner == "direct"
    assert outcome.rejected["winograd"].startswith("wrong result")


def test_each_choice_of_a_workload_is_settled_in_turn(restore_tuning, monkeypatch, capsys):
    monkeypatch.setattr(_C, "save_tuning", lambda: None)

    def two_choices(x, w):
        return torch.conv2d(x, w) + convolution.gradient(1, x, x, w).sum()

    done = set()
    assert tune._tune(Workload(two_choices, [(8, 8, 3, 3)] * 2), {}, done)
    assert sorted(key.split()[1] for key in done) == ["w", "y"]
    assert "\n    then conv3x3 y " in capsys.readouterr().out


def test_only_a_clear_winner_replaces_the_default():
    close = _tuning.Outcome("key", "usual", {"usual": 1.0, "other": 0.98})
    clear = _tuning.Outcome("key", "usual", {"usual": 1.0, "other": 0.5}, {"third": "it failed"})
    assert_expected_inline(
        f"{tune.describe(close)}\n{tune.describe(clear)}",
        """\
usual, as by default
other, 2.00 times as fast as usual
    rejected third: it failed""",
    )
