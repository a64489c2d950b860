"""PyTorch's own test databases. `make test` runs a fixed sample of them, and `--full` all."""

import fnmatch
from pathlib import Path

import pytest
import yaml

HERE = Path(__file__).parent
EXPECTED_FAILURES = yaml.safe_load((HERE / "expected_failures.yaml").read_text())


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent != HERE:
            continue
        item.add_marker(pytest.mark.filterwarnings("ignore"))
        name = item.name.removeprefix("test_").replace("[", " ").removesuffix("]")
        for reason, patterns in EXPECTED_FAILURES.items():
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
