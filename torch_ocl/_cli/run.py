"""Run a script, a module or an installed command that is written for CUDA, as `python` would."""

import argparse
import os
import runpy
import shutil
import sys
import sysconfig
import traceback
from importlib import metadata
from pathlib import Path

from _torch_ocl_build.system import host


def _run_here(script: str, arguments: list[str]) -> None:
    sys.argv, sys.path[0] = [script, *arguments], str(Path(script).resolve().parent)
    host.end_on_closed_pipe(False)  # Python's own default
    runpy.run_path(script, run_name="__main__")


def status_of_script(script: str, arguments: list[str]) -> int:
    """Runs it in this process, for a command that watches it, and returns its exit status."""
    try:
        _run_here(script, arguments)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
    else:
        return 0
    return 1


def names_script(target: str, parser: argparse.ArgumentParser) -> bool:
    """For a command that takes either words or a script. One that is missing ends the command."""
    is_script = target.endswith(".py") or os.sep in target
    if is_script and not Path(target).is_file():
        parser.error(f"there is no script {target}")
    return is_script


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [PYTHON'S OPTIONS] SCRIPT | -m MODULE | -c CODE | COMMAND [ARGS]"
    parser.set_defaults(command=[])


def _is_for_python(path: Path) -> bool:
    """Anything but a program, or the script of another interpreter."""
    if not (path.is_file() and os.access(path, os.X_OK)) or path.suffix == ".py":
        return path.exists()
    with path.open("rb") as file:
        first = file.readline(256)
    return b"python" in first or not first.startswith((b"#!", b"\x7fELF", b"MZ"))


def _interpreter() -> list[str]:
    """With the options that this one was given, such as -u."""
    before = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    return [sys.executable, *before[:-1] * (before[-1:] == ["-m"])]


def run(args: argparse.Namespace) -> int:
    if not args.command:
        args.parser.error("give a script, an installed command, or -m and a module")
    target, *arguments = args.command
    if target.startswith("-") or _is_for_python(Path(target)):
        command = [*_interpreter(), *args.command]
    else:
        folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        if not (found := shutil.which(target, path=folders)):
            args.parser.error(f"there is no script or command {target}")
        command = [found, *arguments]
    if not metadata.entry_points(group="torch.backends", name="ocl"):
        args.parser.error("torch-ocl must be installed with pip, so that `import torch` loads it")
    os.environ.update(TORCH_OCL_SHIM="1", TORCH_DEVICE_BACKEND_AUTOLOAD="1")
    return host.become(command)
