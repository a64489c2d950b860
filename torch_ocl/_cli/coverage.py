"""Show how each aten operator runs on the device, or which ones a script falls back on."""

import argparse
import json
import os
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import torch

from .. import _C, shim
from .._coverage import STATUSES, Entry, entries
from .run import names_script, status_of_script


def _table(header: Sequence[str], rows: Sequence[Sequence[object]], markdown: bool) -> str:
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    if markdown:
        cells.insert(1, ["---"] * len(header))
        return "\n".join(f"| {' | '.join(row)} |" for row in cells)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def format_operators(listed: list[Entry], counted: list[Entry], form: str) -> str:
    """A table of `listed`, and a summary of `counted`."""
    counts = Counter(entry.status for entry in counted)
    summary = {status: counts[status] for status in STATUSES}
    if form == "json":
        return json.dumps({"summary": summary, "operators": list(map(asdict, listed))}, indent=1)
    parts = ", ".join(f"{count} {status}" for status, count in summary.items())
    closing = f"{len(counted)} overloads: {parts}"
    if not listed:
        return closing
    if form == "markdown":
        rows = [(f"`{entry.signature}`", entry.status, entry.reason) for entry in listed]
        return f"{closing}\n\n{_table(('Operator', 'Status', 'Reason'), rows, markdown=True)}"
    lines = [(e.status, e.signature + (f"  # {e.reason}" if e.reason else "")) for e in listed]
    return f"{_table(('status', 'operator'), lines, markdown=False)}\n\n{closing}"


def format_page(listed: list[Entry]) -> str:
    """docs/operators.md: the names under each status and reason."""
    totals = format_operators([], listed, "text")
    release = ".".join(torch.__version__.split(".")[:2])
    lines = [
        "# Operators",
        "",
        "<!-- Written by `python -m torch_ocl coverage --format page`. -->",
        "",
        f"These are the aten overloads that need a backend in torch {release}. PyTorch composes",
        "the rest from them. [Using the device](usage.md#commands) explains each status.",
        "",
        f"{totals}.",
    ]
    for status in STATUSES:
        lines += ["", f"## {status[0].upper()}{status[1:]}"]
        for reason in sorted({entry.reason for entry in listed if entry.status == status}):
            names = [f"`{e.name}`" for e in listed if (e.status, e.reason) == (status, reason)]
            lead = f"**{reason[0].upper()}{reason[1:]}:** " if reason else ""
            lines += ["", *textwrap.wrap(lead + ", ".join(names), 100, break_long_words=False)]
    return "\n".join(lines)


def format_fallbacks(records: dict[str, tuple[int, float]], form: str) -> str:
    """The costliest first."""
    ranked = sorted(records.items(), key=lambda item: item[1][::-1], reverse=True)
    if form == "json":
        found = [{"name": name, "calls": calls, "seconds": time} for name, (calls, time) in ranked]
        return json.dumps({"fallbacks": found}, indent=1)
    if not ranked:
        return "No operator fell back to the CPU."
    rows = [(name, calls, f"{time:.3f}") for name, (calls, time) in ranked]
    return _table(("CPU fallback", "calls", "seconds"), rows, markdown=form == "markdown")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", nargs="?", metavar="NAME | SCRIPT.py", help="part of a name, or a script to run")
    add("arguments", nargs=argparse.REMAINDER, metavar="ARGS", help="passed to the script")
    add("--missing", action="store_true", help="list only what falls back or is unavailable")
    add("--summary", action="store_true", help="print only the totals")
    add("--all", action="store_true", help="include overloads that need no backend kernel")
    add("--format", choices=("text", "json", "markdown", "page"), default="text")
    for form in ("json", "markdown"):
        add(f"--{form}", dest="format", action="store_const", const=form, help=f"--format {form}")


def run(args: argparse.Namespace) -> int:
    target = args.target or ""
    if names_script(target, args.parser):
        os.environ["TORCH_OCL_FALLBACK"] = "allow"
        shim.enable()
        status = status_of_script(target, args.arguments)
        records, activity = _C.fallback_records(), _C.activity()
        if not (records or activity["launches"] or activity["transfers"]):
            print(
                "There is nothing to report: the script did not use the device in this process.",
                file=sys.stderr,
            )
            return status or 1
        print(format_fallbacks(records, args.format))
        return status

    # What follows a name is ours, not a script's.
    if args.arguments and args.parser.parse_args(args.arguments, args).target:
        args.parser.error("give one name to look for")
    wanted = target.lower().removeprefix("aten::")
    counted = [entry for entry in entries(args.all) if wanted in entry.name.lower()]
    if not counted:
        hint = "" if args.all else " among those that need a backend; --all lists the others too"
        print(f"No operator has '{target}' in its name{hint}.", file=sys.stderr)
        return 1
    shown = ("CPU fallback", "unavailable") if args.missing else STATUSES
    listed = [entry for entry in counted if entry.status in shown and not args.summary]
    page = args.format == "page"
    print(format_page(listed) if page else format_operators(listed, counted, args.format))
    return 0
