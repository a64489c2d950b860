"""PyTorch's own test databases. `make test` runs a sample of them, and `--full` all."""

from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.filterwarnings("ignore"))


@pytest.fixture(autouse=True)
def _no_test_case(monkeypatch):
    """OpInfo seeks unittest's TestCase in the stack, which takes longer than most cases do."""
    monkeypatch.setattr("torch.testing._internal.common_utils.extract_test_fn", lambda: None)
