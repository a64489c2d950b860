"""`torch-ocl run`, which a script cannot tell from `python`."""

import os
import sys

import pytest
from helpers import python

from torch_ocl import shim

SCRIPT = """
import os, sys
print("torch" in sys.modules, __name__, __file__, __spec__ and __spec__.name, sys.argv, sys.path[0])
print(sys.modules["__main__"].__dict__ is globals(), sys.flags.dont_write_bytecode)
import torch
print(torch.cuda.is_available(), file=sys.stderr)
exit(3)
"""


@pytest.fixture(autouse=True)
def _disabled(_enabled):
    shim.disable()


def run(*words, **options):
    return python("-m", "torch_ocl", "run", *words, **options)


@pytest.mark.parametrize("as_module", [False, True])
def test_it_is_python(as_module, tmp_path):
    (script := tmp_path / "on_cuda.py").write_text(SCRIPT)
    words = ["-B", *(["-m", "on_cuda"] if as_module else [script]), "-m", "--help"]
    ours = run(*words, status=3, PYTHONPATH=tmp_path)
    assert ours.stdout == python(*words, status=3, PYTHONPATH=tmp_path).stdout
    assert ours.stdout.startswith("False __main__") and ours.stderr == "True\n"


@pytest.mark.skipif(sys.platform == "win32", reason="the command is a shell script")
def test_an_installed_command(tmp_path):
    (tool := tmp_path / "trainer").write_text('#!/bin/sh\necho "$TORCH_OCL_SHIM" "$@"')
    tool.chmod(0o755)
    for name in (tool.name, tool):
        done = run(name, "a b", "$HOME", PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        assert done.stdout == "1 a b $HOME\n"
    assert "there is no script or command nowhere.py" in run("nowhere.py", status=2).stderr


@pytest.mark.slow
def test_torchrun_counts_the_gpus(tmp_path):
    code = "import os, torch\nassert int(os.environ['WORLD_SIZE']) == torch.cuda.device_count() > 0"
    (script := tmp_path / "rank.py").write_text(code)
    run("torchrun", "--nproc-per-node", "gpu", "--master-addr", "127.0.0.1", script)
