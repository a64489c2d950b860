"""Installing as users do: outside the checkout, into a new environment that has its own torch."""

import os
import subprocess
import sys

import pytest
from helpers import ROOT

pytestmark = pytest.mark.slow
TRAIN = """
import importlib.util, sys, torch
spec = importlib.util.spec_from_file_location("mnist", sys.argv[1])
spec.loader.exec_module(mnist := importlib.util.module_from_spec(spec))
torch.manual_seed(0)
net, x, labels = mnist.make_model().to("ocl"), torch.randn(10, 1, 28, 28).to("ocl"), torch.arange(10).to("ocl")
optimizer, losses = torch.optim.Adadelta(net.parameters()), []
for _ in range(30):
    optimizer.zero_grad()
    losses.append(torch.nn.functional.cross_entropy(net(x), labels))
    losses[-1].backward()
    optimizer.step()
print(losses[-1].item() < losses[0].item() / 2, torch.__version__)
"""


class Environment:
    def __init__(self, folder):
        self.folder = folder
        kept = {
            k: v
            for k, v in os.environ.items()
            if not k.startswith(("TORCH_OCL", "PYTHONPATH", "POCL"))
        }
        self.variables = kept | {
            "TORCH_OCL_CACHE_DIR": str(folder / "cache"),
            "TORCH_OCL_FALLBACK": "error",
        }
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        self.python("-m", "pip", "install", "-q", "torch==2.13.0", "numpy", "tqdm")

    def start(self, *arguments, **variables):
        command = [self.folder / "venv/bin/python", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.variables | variables, **pipes)

    def python(self, *arguments, status=0, **variables):
        process = self.start(*arguments, **variables)
        output = "".join(process.communicate())
        assert process.returncode == status, output
        return output

    def install(self, what):
        self.python("-m", "pip", "uninstall", "-y", "torch-ocl")
        output = self.python("-m", "pip", "install", "-v", what)
        assert "Collecting torch" not in output.replace("Collecting torch-ocl", "")

    def assert_trains(self, **variables):
        assert "True 2.13.0" in self.python("-c", TRAIN, ROOT / "examples/mnist.py", **variables)


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("user"))


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    code = f"from setuptools import build_meta as b; b.build_sdist('{folder}'); b.build_wheel('{folder}')"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, capture_output=True)
    return folder


def test_a_wheel_built_here_needs_no_compiler(user, packages):
    user.install(*packages.glob("*.whl"))
    user.assert_trains(CXX="/nowhere")
    assert not list(user.folder.glob("cache/native-*"))


def test_the_sdist_builds_once_when_asked(user, packages):
    user.install(*packages.glob("*.tar.gz"))
    assert "python -m torch_ocl build" in user.python(
        "-c", "import torch; torch.ones(1).to('ocl')", status=1
    )
    assert "g++ on Debian" in user.python("-m", "torch_ocl", "build", status=1, CXX="/nowhere")
    both = [user.start("-m", "torch_ocl", "build"), user.start("-c", "import torch_ocl")]
    outputs = ["".join(process.communicate()) for process in both]
    assert [process.returncode for process in both] == [0, 0], outputs
    assert sorted("linking libtorch_ocl.so" in output for output in outputs) == [False, True]
    user.assert_trains()


def test_a_git_url_and_the_driver_of_the_cpu_extra(user, tmp_path):
    """It takes the last commit."""
    user.install(f"torch-ocl[cpu] @ git+file://localhost{ROOT}")
    user.python("-m", "torch_ocl", "build")
    user.assert_trains(OCL_ICD_VENDORS=str(tmp_path))
