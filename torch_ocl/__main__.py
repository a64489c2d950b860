"""`python -m torch_ocl COMMAND`."""

import argparse
import sys

from _torch_ocl_build.system import host

from ._cli import build, check, coverage, info, report, run, tune


def main() -> int:
    host.end_on_closed_pipe(True)  # so that `| head` ends a listing quietly
    parser = argparse.ArgumentParser(prog="python -m torch_ocl", description="PyTorch on OpenCL.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (info, check, report, run, coverage, tune, build):
        name = command.__name__.rpartition(".")[2]
        own = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(own)
        own.set_defaults(run=command.run, parser=own)
    words = sys.argv[1:]
    if words[:1] == ["run"] and words[1:2] not in (["-h"], ["--help"]):
        args = parser.parse_args(["run"])
        args.command = words[1:]  # the options among them are Python's, or the script's
    else:
        args = parser.parse_args()
    return args.run(args)


if __name__ == "__main__":
    sys.exit(main())
