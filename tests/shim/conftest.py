import pytest

from torch_ocl import shim


@pytest.fixture(autouse=True)
def _enabled():
    shim.enable()
    yield
    shim.disable()
