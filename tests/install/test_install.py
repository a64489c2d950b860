"""Installing as users do: outside the checkout, into a new environment that has its own torch."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT
from installing import Environment

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("user") / "Käufer 1")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    code = f"from setuptools import build_meta as b; b.build_sdist('{folder}'); b.build_wheel('{folder}')"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, capture_output=True)
    return folder


def test_a_wheel_built_here_needs_no_compiler(user, packages):
    user.install(*packages.glob("*.whl"))
    user.assert_trains(CXX="/nowhere")
    assert not user.builds()


def test_the_sdist_builds_once_when_asked(user, packages):
    user.install(*packages.glob("*.tar.gz"))
    assert "python -m torch_ocl build" in user.python(
        "-c", "import torch; torch.ones(1).to('ocl')", status=1
    )
    assert "g++ on Debian" in user.python("-m", "torch_ocl", "build", status=1, CXX="/nowhere")
    both = [user.start("-m", "torch_ocl", "build"), user.start("-c", "import torch_ocl")]
    outputs = ["".join(process.communicate()) for process in both]
    assert [process.returncode for process in both] == [0, 0], outputs
    assert sorted("Linking CXX" in output for output in outputs) == [False, True]
    user.assert_trains()
    user.assert_trains(TORCH_OCL_CACHE_DIR=str(user.folder / "elsewhere"), CXX="/nowhere")
    assert len(user.builds()) == 1


def test_a_git_url_and_the_driver_of_the_cpu_extra(user, tmp_path):
    """It takes the last commit."""
    user.install(f"torch-ocl[cpu] @ git+file://localhost{ROOT}")
    user.python("-m", "torch_ocl", "build")
    processor = Path("/proc/cpuinfo").read_text()
    if "AuthenticAMD" in processor and "avx512f" in processor:  # too new for that PoCL
        user.assert_trains()
        code = "import torch; torch.ones(1).to('ocl').exp().item()"
        refusal = user.python("-c", code, status=1, OCL_ICD_VENDORS=str(tmp_path))
        assert "ocl:0 (pthread" in refusal and "pocl-opencl-icd" in refusal
    else:
        user.assert_trains(OCL_ICD_VENDORS=str(tmp_path))
