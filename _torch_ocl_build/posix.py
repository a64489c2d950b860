"""What the Python code asks of the operating system, beyond the portable standard library."""

import os
import signal
from pathlib import Path

GRAPHICS_FACTS, GRAPHICS_DEVICES = Path("/sys/class/drm"), Path("/dev/dri")


def driver_list() -> Path:
    """The folder or file in which the OpenCL loader looks for drivers."""
    return Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")


def is_trusted(folder: Path) -> bool:
    """Nobody else may have put code there."""
    facts = folder.stat()
    return facts.st_uid in (0, os.geteuid()) and not facts.st_mode & 0o022


def cores_and_memory() -> tuple[int, int]:
    return len(os.sched_getaffinity(0)), os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def end_on_closed_pipe(wanted: bool) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL if wanted else signal.SIG_IGN)
