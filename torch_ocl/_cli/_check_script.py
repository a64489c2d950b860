"""`check SCRIPT.py`: runs a script, and reports its first operator call that differs."""

import contextlib
import linecache
from pathlib import Path

from .. import shim
from .._compare.judge import guard_bytes
from .._compare.reproduce import reproduction
from .._compare.watch import Finding, StopScript, Watch
from .run import status_of_script


def _print_finding(found: Finding, output: Path) -> None:
    if found.call:
        print(f"FAILED: {found.call}\n  {found.difference}.")
    else:
        when = "before this line" if found.places else "at some time in the run"
        print(f"FAILED: {found.difference}, {when}.")
    if found.is_backward:
        print("  This was in the backward pass" + " of" * bool(found.places))
    for file, line in found.places:
        print(f'  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}')
    if not found.call:
        print("\nPlease report this, with the text above.")
        return
    program, reproduces = reproduction(found.call)
    print(f"\n{program}")
    if reproduces:
        print("This program has none of your data, and shows the same operator's fault.")
    else:
        print("This program has none of your data, and its random numbers do NOT show the fault.")
    try:
        output.write_text(program, encoding="utf-8")
        print(f"It is also in {output}. Please report it, with the device's description above.")
    except OSError as error:
        print(f"It could not be written to {output}: {error.strerror}. --output names a file.")


def check_script(script: str, arguments: list[str], output: Path) -> int:
    """Returns the exit status, which is the script's own if nothing differs."""
    output = output.expanduser().absolute()  # the script may change its folder
    shim.enable()
    watch, status = Watch(), 1
    with contextlib.suppress(StopScript), guard_bytes(), watch.watching():
        status = status_of_script(script, arguments)
    watch.finish()
    print()
    if watch.finding:
        print(f"After {watch.compared} distinct operator calls were compared with the CPU:")
        _print_finding(watch.finding, output)
        return 1
    if not watch.compared:
        print("Nothing was compared: the script ran no operator on the device in this thread.")
        return status or 1
    print(f"All {watch.compared} distinct operator calls agree with the CPU.")
    for reason, names in watch.passed_over.items():
        print(f"Not compared ({reason}): {', '.join(sorted(names))}")
    if status:
        print(f"The script ended with the status {status}.")
    return status
