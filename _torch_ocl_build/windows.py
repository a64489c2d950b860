"""The Windows side of system.py. pywin32 is imported late, since `import torch` runs this."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

assert sys.platform == "win32"

import winreg  # noqa: E402

CORE, PROGRAM_SUFFIX = "torch_ocl.dll", ".exe"
COMPILER = "cl"
COMPILER_ADVICE = "Visual Studio's Build Tools, in their x64 Native Tools Command Prompt"

_VENDORS = r"SOFTWARE\Khronos\OpenCL\Vendors"
_ADAPTERS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
# The system, the administrators, and two names for whoever owns the file.
_TRUSTED = ("S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4")
# Adding or deleting a file, changing the rights or the owner, and generic writing or everything.
_CHANGES = 0x2 | 0x4 | 0x40 | 0x40000 | 0x80000 | 0x40000000 | 0x10000000


def folder_of_caches() -> Path:
    return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local")


def is_trusted(folder: Path) -> bool:
    """Nobody else may have put code there."""
    import win32api
    import win32security as security

    token = security.OpenProcessToken(win32api.GetCurrentProcess(), security.TOKEN_QUERY)
    user = security.GetTokenInformation(token, security.TokenUser)[0]
    wanted = security.OWNER_SECURITY_INFORMATION | security.DACL_SECURITY_INFORMATION
    facts = security.GetFileSecurity(str(folder), wanted)
    if (rights := facts.GetSecurityDescriptorDacl()) is None:
        return False  # which allows everything
    entries = (rights.GetAce(index) for index in range(rights.GetAceCount()))
    writers = [
        account
        for (kind, _), mask, *_, account in entries
        if kind == security.ACCESS_ALLOWED_ACE_TYPE and mask & _CHANGES
    ]
    accounts = [facts.GetSecurityDescriptorOwner(), *writers]
    return all(a == user or security.ConvertSidToStringSid(a) in _TRUSTED for a in accounts)


def cores_and_memory() -> tuple[int, int]:
    import win32api

    return os.cpu_count() or 1, win32api.GlobalMemoryStatusEx()["TotalPhys"]


def end_on_closed_pipe(wanted: bool) -> None:
    """Windows has no such signal."""


def become(command: list[str]) -> int:
    """Windows cannot replace a process. Ctrl-C reaches the child too, which decides."""
    with subprocess.Popen(command) as child:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return child.wait()


def offer_wheel_driver() -> None:
    """No wheel has PoCL for Windows."""


def _values(name: str) -> dict[str, object]:
    """Empty for a key that is absent or private."""
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
            return dict(winreg.EnumValue(key, i)[:2] for i in range(winreg.QueryInfoKey(key)[1]))
    except OSError:
        return {}


def registered_drivers() -> Iterator[tuple[str, str]]:
    """Where each driver is registered, and its library."""
    for library, is_off in _values(_VENDORS).items():
        if not is_off:
            yield _VENDORS, library
    for adapter in _adapters():
        named = adapter.get("OpenCLDriverName") or []
        for library in named if isinstance(named, list) else [named]:
            yield str(adapter.get("DriverDesc")), str(library)


def _adapters() -> Iterator[dict[str, object]]:
    # They are numbered from 0000, with gaps where a card has been removed.
    return filter(None, (_values(rf"{_ADAPTERS}\{index:04}") for index in range(64)))


def hints() -> Iterator[str]:
    """What might keep a GPU from being listed, apart from a driver that does not load."""
    if not any(registered_drivers()):
        yield f"No driver is registered, for a graphics adapter or under {_VENDORS}."
    for adapter in _adapters():
        if "OpenCLDriverName" not in adapter:
            yield f"{adapter.get('DriverDesc')} has no OpenCL driver. Install its maker's driver."
