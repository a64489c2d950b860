"""A user's environment: outside the checkout, with its own torch and its own caches."""

import os
import subprocess
import sys

from helpers import ROOT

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
    def __init__(self, folder, torch="2.13.0"):
        self.folder, self.torch = folder, torch
        kept = {
            k: v
            for k, v in os.environ.items()
            if not k.startswith(("TORCH_OCL", "PYTHONPATH", "POCL"))
        }
        self.variables = kept | {
            "XDG_CACHE_HOME": str(folder / "cache"),
            "HOME": str(folder),
            "TORCH_OCL_FALLBACK": "error",
        }
        folder.mkdir(exist_ok=True)
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        self.python("-m", "pip", "install", "-q", f"torch=={torch}", "numpy", "tqdm")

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
        output = self.python("-c", TRAIN, ROOT / "examples/mnist.py", **variables)
        assert f"True {self.torch}" in output

    def builds(self):
        return list(self.folder.glob("cache/torch_ocl/native-*"))
