"""The one list of expected failures."""

import fnmatch
from pathlib import Path

import yaml

_LISTED = yaml.safe_load((Path(__file__).parent / "expected_failures.yaml").read_text())


def reason_to_fail(name):
    for reason, patterns in _LISTED.items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
            return reason
    return None
