"""The Linux side of system.py."""

import importlib.util
import os
import signal
from collections.abc import Iterator
from pathlib import Path

CORE, PROGRAM_SUFFIX = "libtorch_ocl.so", ""
COMPILER, COMPILER_ADVICE = "c++", "g++ on Debian and Ubuntu, gcc-c++ on Fedora"


def folder_of_caches() -> Path:
    return Path.home() / ".cache"


def is_trusted(folder: Path) -> bool:
    """Nobody else may have put code there."""
    facts = folder.stat()
    return facts.st_uid in (0, os.geteuid()) and not facts.st_mode & 0o022


def cores_and_memory() -> tuple[int, int]:
    return len(os.sched_getaffinity(0)), os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def end_on_closed_pipe(wanted: bool) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL if wanted else signal.SIG_IGN)


def become(command: list[str]) -> int:
    """Goes on as another program, and gives its exit status if this process remains."""
    end_on_closed_pipe(True)
    os.execv(command[0], command)


def _driver_list() -> Path:
    """The folder or file in which the OpenCL loader looks for drivers."""
    return Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")


def offer_wheel_driver() -> None:
    """The extra `cpu` puts PoCL beside pyopencl's own loader, where nothing else looks."""
    if os.environ.get("TORCH_OCL_LOADER", "").strip() or os.environ.get("OCL_ICD_FILENAMES"):
        return
    vendors = _driver_list()
    if not (vendors.is_absolute() and not vendors.is_file()) or any(vendors.glob("*.icd")):
        return
    package = importlib.util.find_spec("pyopencl")
    if package and package.origin:
        folder = Path(package.origin).with_name(".libs")
        for loader, driver in zip(folder.glob("libOpenCL*"), folder.glob("libpocl*"), strict=False):
            os.environ.update(TORCH_OCL_LOADER=str(loader), OCL_ICD_FILENAMES=str(driver))


def registered_drivers() -> Iterator[tuple[str, str]]:
    """Where each driver is registered, and its library."""
    vendors = _driver_list()
    for entry in [vendors] if vendors.is_file() else sorted(vendors.glob("*.icd")):
        yield str(entry), entry.read_text(errors="replace").strip()


def hints() -> Iterator[str]:
    """What might keep a GPU from being listed, apart from a driver that does not load."""
    libraries = list(registered_drivers())
    if not libraries and (named := os.environ.get("OCL_ICD_FILENAMES")):
        yield f"The only driver is {named}: {_driver_list()} holds no .icd file."
    elif not libraries:
        yield f"No driver is registered: {_driver_list()} holds no .icd file."
