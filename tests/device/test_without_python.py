import subprocess
from pathlib import Path

import pytest
import torch

import torch_ocl


class Rotate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("positions", torch.arange(7))
        self.register_buffer("cache", torch.randn(7, 16))

    def forward(self, x):
        q, k = torch.ops.ocl.rotary_embedding(self.positions, x, x[:, :1], 16, self.cache, True)
        return q + k


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_cpp_program_runs_torchscript_on_the_device(tmp_path):
    root, host, model = Path(torch.__file__).parent, tmp_path / "host", tmp_path / "rotate.pt"
    torch.jit.script(Rotate()).save(model)
    flags = f"-std=c++20 -I{root}/include -L{root}/lib -Wl,-rpath,{root}/lib -ltorch_cpu -lc10 -ldl"
    output_of("c++", Path(__file__).with_name("host.cpp"), "-o", host, *flags.split())
    assert (
        "python"
        not in output_of("objdump", "-p", torch_ocl.library_path()).partition("Dynamic")[2].lower()
    )
    early, late = (
        list(map(int, line.split()))
        for line in output_of(host, torch_ocl.library_path(), model).splitlines()
    )
    assert late[0] == early[0] > 0
    assert late[1] - early[1] < 1024  # KiB, so under 131 bytes a run
