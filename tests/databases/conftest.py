"""PyTorch's own test databases. `make test` runs a fixed sample of them, and `--full` all."""

from pathlib import Path

import pytest
from expectations import reason_to_fail


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent != Path(__file__).parent:
            continue
        item.add_marker(pytest.mark.filterwarnings("ignore"))
        name = item.name.removeprefix("test_").replace("[", " ").removesuffix("]")
        if reason := reason_to_fail(name):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
