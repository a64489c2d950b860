"""Where a library that matches the installed torch is. `import torch` runs this, so it is light."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from .declarations import torch_folder, torch_version
from .system import host

_HERE = Path(__file__).resolve().parent
# A wheel carries backend/ and kernels/ here; in a checkout they are at the top.
SOURCES = _HERE / "sources" if (_HERE / "sources").is_dir() else _HERE.parent
SOURCE_FOLDERS = ("backend", "kernels")
BINDINGS = "_C" + EXTENSION_SUFFIXES[0]
IN_WHEEL = _HERE / "builds"
# A line of identity for each Python. In a wheel, a blank line and what `share` adds follow.
STAMP = "built_for.txt"  # written last, so that it also marks a build as whole
COMMAND = "python -m torch_ocl build"


def identity(bindings: str = BINDINGS) -> str:
    """What a build is tied to: this very build of torch, and Python's ABI."""
    return f"torch {' '.join(torch_version())} {bindings.removeprefix('_C')}\n"


def _digest(headers: Iterable[str]) -> str:
    include = torch_folder() / "include"
    return hashlib.sha256(b"".join((include / name).read_bytes() for name in headers)).hexdigest()


def share(folder: Path, headers: list[str]) -> None:
    """Lets a build serve its release's other variants, such as CUDA's, where these headers are the
    same. Building again would then give the same library.
    """
    with (folder / STAMP).open("a") as stamp:
        print("", _digest(headers), *headers, sep="\n", file=stamp)


def matches(folder: Path) -> bool:
    try:
        identities, _, shared = (folder / STAMP).read_text().partition("\n\n")
        wanted = identity().strip()
        if not (folder / BINDINGS).exists():
            return False
        if wanted in identities.splitlines():
            return True
        digest, *headers = shared.splitlines()
        release, *releases = re.sub(r"\+\S+", "", f"{wanted}\n{identities}").splitlines()
        return release in releases and digest == _digest(headers)
    except (OSError, ValueError):
        return False


def _path_setting(name: str) -> str:
    return os.path.expanduser(os.environ.get(name, "").strip())


def _caches() -> Iterator[Path]:
    """The one in use, then the default. The library must work without Python, and so has the same
    rule in backend/runtime/disk_cache.cpp.
    """
    if chosen := _path_setting("TORCH_OCL_CACHE_DIR"):
        yield Path(chosen).absolute()
    yield Path(_path_setting("XDG_CACHE_HOME") or host.folder_of_caches(), "torch_ocl")


def cached_folder() -> Path:
    digest = hashlib.sha256(identity().encode())
    patterns = [(SOURCES / name, "**/*.*") for name in SOURCE_FOLDERS]
    for folder, pattern in [*patterns, (_HERE / "codegen", "*.py"), (_HERE, "native.py")]:
        for path in sorted(folder.glob(pattern)):
            digest.update(path.name.encode() + path.read_bytes())
    return next(_caches()) / f"native-{digest.hexdigest()[:16]}"


def find() -> Path | None:
    """The folder of a matching build: one that is named, came with the package, or is cached."""
    if chosen := _path_setting("TORCH_OCL_LIBRARY"):
        if not matches(Path(chosen)):
            raise ImportError(
                f"TORCH_OCL_LIBRARY is '{chosen}', which has no build for this torch."
            )
        return Path(chosen).absolute()
    for folder in (_HERE.parent / "torch_ocl", *sorted(IN_WHEEL.glob("*"))):
        if matches(folder):
            return folder
    name = cached_folder().name
    with suppress(RuntimeError):  # a user with no home has no cache there
        for cache in _caches():
            if matches(cache / name) and host.is_trusted(cache / name):
                return cache / name
    return None
