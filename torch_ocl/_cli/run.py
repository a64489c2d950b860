"""Run a script or module that is written for CUDA, on the OpenCL devices."""

import argparse
import importlib.util
import runpy
import sys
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
