"""The builds that a wheel carries, and whether one serves the installed torch.

The variants of a release, such as those for the CPU and CUDA, come from one commit. If the headers
that a build read are the same too, building again would give the same library.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from .declarations import torch_folder, torch_version

FOLDER = Path(__file__).resolve().parent / "builds"
_RECORD = "serves.json"


def _digest(headers: Iterable[str]) -> str:
    include = torch_folder() / "include"
    digest = hashlib.sha256()
    for name in headers:
        digest.update((include / name).read_bytes())
    return digest.hexdigest()


def record(folder: Path, headers: list[str]) -> None:
    """Notes that the build was made from these headers of the installed torch."""
    version, commit = torch_version()
    facts = {"version": version, "commit": commit, "digest": _digest(headers), "headers": headers}
    (folder / _RECORD).write_text(json.dumps(facts), "utf-8")


def serves(folder: Path) -> bool:
    try:
        facts = json.loads((folder / _RECORD).read_bytes())
        version, commit = torch_version()
        same_release = facts["version"].partition("+")[0] == version.partition("+")[0]
        if not same_release or facts["commit"] != commit:
            return False
        return facts["version"] == version or facts["digest"] == _digest(facts["headers"])
    except (OSError, ValueError):
        return False
