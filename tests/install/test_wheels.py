"""The wheel of `make wheels`, under each torch that it carries a build for."""

import subprocess

import pytest
from helpers import ROOT
from installing import Environment

pytestmark = pytest.mark.slow


def test_one_wheel_trains_under_two_releases_with_no_compiler(tmp_path):
    # An outer make would pass pytest's ARGS on.
    subprocess.run(["make", "wheels", "TORCH=2.13.0 2.14.1", "ARGS="], cwd=ROOT, check=True)
    [wheel] = ROOT.glob("dist/*-py3-none-manylinux*.whl")
    for release in ("2.13.0", "2.14.1"):
        user = Environment(tmp_path / release, release)
        user.install(wheel)
        user.assert_trains(CXX="/nowhere")
        assert f"builds/{release}/" in user.python("-m", "torch_ocl", "build")
        assert not user.builds()
