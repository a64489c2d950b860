"""Run a script or module that is written for CUDA, on the OpenCL devices."""

import argparse
import importlib.util
import os
import runpy
import sys
import traceback
from pathlib import Path

from _torch_ocl_build.system import host

from .. import shim


def _start(argv: list[str], folder: Path) -> None:
    sys.argv, sys.path[0] = argv, str(folder)
    host.end_on_closed_pipe(False)  # Python's own default


def run_script(script: str, arguments: list[str]) -> None:
    """As `python` would."""
    _start([script, *arguments], Path(script).resolve().parent)
    runpy.run_path(script, run_name="__main__")


def status_of_script(script: str, arguments: list[str]) -> int:
    """Runs it as `python` would, and returns its exit status."""
    try:
        run_script(script, arguments)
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
    parser.add_argument("-m", dest="is_module", action="store_true", help="the target is a module")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT.py | MODULE [ARGS]")


def run(args: argparse.Namespace) -> int:
    if not args.command:
        args.parser.error("give a script to run, or -m and a module")
    target, *arguments = args.command
    shim.enable()
    if not args.is_module:
        if not Path(target).exists():
            args.parser.error(f"there is no script {target}")
        run_script(target, arguments)
        return 0
    _start(args.command, Path.cwd())
    if not importlib.util.find_spec(target.partition(".")[0]):
        args.parser.error(f"there is no module {target}")
    runpy.run_module(target, run_name="__main__", alter_sys=True)
    return 0
