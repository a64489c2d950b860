"""Fails if the library calls anything of torch's that the Windows wheel does not export.

The two compilers spell types differently, so functions are compared by their names, with
namespaces and without template arguments or parameters.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from _torch_ocl_build import library
from _torch_ocl_build.declarations import torch_folder
from _torch_ocl_build.posix import CORE

_LIBRARIES = ("c10", "torch_cpu", "torch_python")
# Microsoft's compiler makes these in each library that needs them.
_MADE_LOCALLY = ("typeinfo ", "vtable ", "VTT ", "non-virtual thunk ", "virtual thunk ")
# Torch's headers reach these through an exported function on Windows.
_RENAMED = {
    "c10::UndefinedTensorImpl::_singleton": "c10::UndefinedTensorImpl::getInstance()",
    "c10::impl::raw_local_dispatch_key_set": "c10::impl::tls_local_dispatch_key_set()",
}


def _output(*command: str | Path, given: str | None = None) -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True).stdout


def _symbols(files: Iterable[Path], *flags: str) -> set[str]:
    return set(_output("llvm-nm", "--just-symbol-name", *flags, *files).splitlines()) - {""}


def _plain_name(declaration: str) -> str:
    text = re.sub(r"\[abi:\w+\]", "", declaration)
    text = re.sub(r"operator ?([^\w\s(]+|\(\))", lambda m: "operator" + m[1].encode().hex(), text)
    while (shorter := re.sub(r"<[^<>]*>", "", text)) != text:
        text = shorter
    text = text.replace("operator ", "operator_")
    called = re.search(r"[\w:~]+(?=\()", text)
    return called[0] if called else text.split()[-1].lstrip("*&")


def _is_made_locally(symbol: str) -> bool:
    """Torch's Linux libraries also hold parts of the standard library."""
    return symbol.startswith(_MADE_LOCALLY) or _plain_name(symbol).startswith("std::")


def missing(built: Path, windows: Path) -> tuple[list[str], int]:
    """The symbols that the import libraries in the folder lack, and how many were checked."""
    flags = "--dynamic", "--demangle"
    used = _symbols([built / CORE, built / library.BINDINGS], *flags, "--undefined-only")
    linux = [torch_folder() / f"lib/lib{name}.so" for name in _LIBRARIES]
    used &= _symbols(linux, *flags, "--defined-only")
    exports = _symbols(windows / f"{name}.lib" for name in _LIBRARIES)
    mangled = {name.removeprefix("__imp_") for name in exports if name.startswith("__imp_")}
    lines = _output("llvm-undname", given="\n".join(mangled)).splitlines()
    offered = {_plain_name(line) for line in lines if line}
    wanted = sorted(_RENAMED.get(name, name) for name in used if not _is_made_locally(name))
    return [name for name in wanted if _plain_name(name) not in offered], len(wanted)


def shared_variables(built: Path) -> list[str]:
    """Ours that the library shares with what links it. A DLL exports only its functions, and each
    user of an inline variable gets a copy."""
    flags = "--demangle", "--defined-only"
    rows = (line.split(" ", 2) for line in _output("llvm-nm", *flags, built / CORE).splitlines())
    variables = {name for _, kind, name in rows if kind in "BDRVu" and name.startswith("ocl::")}
    assert variables
    users = [built / library.BINDINGS, built / "try_recipe"]
    return sorted(variables & _symbols(users, "--demangle"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="torch/lib of the Windows wheel")
    windows, built = parser.parse_args().folder, library.find()
    assert built, "build the library first"
    absent, checked = missing(built, windows)
    print(*absent, f"Windows exports {checked - len(absent)} of {checked} symbols.", sep="\n")
    for name in (shared := shared_variables(built)):
        print(f"{name} would not reach beyond the DLL. Put it behind a function.")
    return int(bool(absent or shared) or not checked)


if __name__ == "__main__":
    sys.exit(main())
