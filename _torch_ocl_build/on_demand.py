"""Builds the library into the cache, for a torch that has none yet."""

import os
import shutil
import sys
from pathlib import Path

from filelock import FileLock, Timeout

from . import library
from .declarations import torch_version
from .native import build
from .system import host
from .toolchain import BuildError

_KEPT_BUILDS = 8


def _take_lock(folder: Path) -> FileLock:
    try:
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        if not host.is_trusted(folder):
            raise PermissionError(f"other users can write to {folder}")
        lock = FileLock(folder / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print("torch-ocl: waiting for another process to finish its build", file=sys.stderr)
            lock.acquire()
    except OSError as error:
        raise BuildError(
            f"torch-ocl cannot build its library in its cache ({error}). Set TORCH_OCL_CACHE_DIR "
            "to a folder that only you can write to."
        ) from None
    return lock


def build_in_cache() -> Path:
    """Of several processes, one builds and the others wait."""
    folder = library.cached_folder()
    lock = _take_lock(folder)
    try:
        if not library.matches(folder):
            torch = f"torch {torch_version()[0]}"
            print(f"torch-ocl: building for {torch} in {folder}, just once", file=sys.stderr)
            build(folder, folder / "work")  # which an interrupted build carries on from
            shutil.rmtree(folder / "work", ignore_errors=True)
            stamps = sorted(folder.parent.glob(f"native-*/{library.STAMP}"), key=os.path.getmtime)
            for stamp in stamps[:-_KEPT_BUILDS]:
                shutil.rmtree(stamp.parent, ignore_errors=True)
    finally:
        lock.release()
    return folder
