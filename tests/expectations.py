"""The one list of expected failures."""

import fnmatch
from pathlib import Path

import yaml

_LISTED = yaml.safe_load((Path(__file__).parent / "expected_failures.yaml").read_text())


def expected_failure(name):
    """Its reason and the name of its kind of error, or two Nones."""
    for reason, kinds in _LISTED.items():
        for kind, patterns in kinds.items():
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
                return reason, kind
    return None, None
