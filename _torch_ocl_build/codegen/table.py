"""Reads backend/ops/table.yaml, which describes its own format, and checks it against torch."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from .schemas import LAYOUTS, Operator, autocast_lists, outside_aten, stub_headers

WAYS = ("pointwise", "cpp", "borrowed", "python")
KEYS = {layout: f"{prefix}PrivateUse1" for layout, prefix in LAYOUTS.items()} | {
    "autograd": "AutogradPrivateUse1",
    "autocast": "AutocastPrivateUse1",
    "select": "BackendSelect",
    "cpu": "CPU",
    "meta": "Meta",
    "composite": "CompositeImplicitAutograd",
}
_NOTES = """composed optional any_device cpu_only sees_out all_forms if_shared inference any_layout
    random"""
_NUMBERS = ("const at::Scalar &", "double")
# Those of ocl::Pointwise that a row may give, in its order.
FIELDS = """inputs scalars outputs floating integral boolean code complex soft soft_complex library
    exact_numbers divisor"""


class TableError(Exception):
    """The table disagrees with itself or with the installed torch."""


@dataclass
class Entry:
    operator: Operator
    way: str
    notes: list[str]
    row: dict[str, Any] = field(default_factory=dict)
    after: str = ""  # the module whose import a Python function waits for

    @property
    def keys(self) -> list[str]:
        return [note for note in self.notes if note in KEYS] or ["dense"]

    @property
    def is_guarded(self) -> bool:
        return self.keys[0] in LAYOUTS

    @property
    def shared_function(self) -> str:
        return next((note[:-2] for note in self.notes if note.endswith("()")), "")


def _listed(items: Any, notes: str = "") -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The name, the notes and the row of each overload in a section."""
    if isinstance(items, dict):
        for first, row in items.items():
            yield from ((name, row.get("notes", ""), row) for name in (first, *row.get("also", ())))
        return
    for item in items:
        if isinstance(item, str):
            yield item, notes, {}
        else:
            [(given, names)] = item.items()
            yield from _listed(names, given)


def _completed(operator: Operator, row: dict[str, Any]) -> dict[str, Any]:
    if unknown := row.keys() - {*FIELDS.split(), "stub", "also", "notes"}:
        raise TableError(f"{operator.name}: a row has no field '{min(unknown)}'")
    if not ("stub" in row or operator.iterates or operator.is_foreach):
        raise TableError(f"{operator.name} builds no TensorIterator, so its row needs a stub")
    if stub := row.get("stub"):
        stem = operator.name.partition(".")[0] if stub is True else stub
        names = {f"{stem}_stub", f"{stem.removeprefix('special_')}_stub"}
        if not (declared := names & stub_headers().keys()):
            raise TableError(f"{operator.name}: torch declares no {stem}_stub")
        row = row | {"stub": max(declared, key=len)}
    if row.get("complex") is True:
        row = row | {"complex": row.get("floating") or row["code"]}
    given = [(kind, name) for kind, name in operator.parameters if name not in operator.outs]
    inputs = row.get("inputs", " ".join(name for kind, name in given if kind.endswith("Tensor &")))
    scalars = " ".join(n for kind, n in given if kind in _NUMBERS and n not in inputs.split())
    return {"inputs": inputs, "scalars": scalars} | row


def _checked(entry: Entry) -> Entry:
    operator, notes, name = entry.operator, entry.notes, entry.operator.name
    known = {*_NOTES.split(), *KEYS, f"{entry.shared_function}()"}
    if unknown := set(notes) - known:
        raise TableError(f"{name}: there is no note '{min(unknown)}'")
    if entry.keys == ["dense"] and (delegate := operator.native.structured_delegate):
        raise TableError(f"{name} is generated from {delegate}: list that instead")
    borrows = entry.way == "borrowed" or "stub" in entry.row
    lacking = set(entry.keys) - operator.shared_layouts
    if borrows and lacking and not {"cpu_only", "if_shared"} & {*notes}:
        raise TableError(
            f"torch has no function for {name} that serves {min(lacking)} tensors on both the CPU "
            "and a GPU"
        )
    if entry.way == "pointwise":
        entry.row = _completed(operator, entry.row)
    return entry


def load(text: str, operators: dict[str, Operator]) -> dict[str, list[Entry]]:
    """Each family's entries."""
    families: dict[str, list[Entry]] = {}
    seen: set[tuple[Operator, str]] = set()
    operators, lists = dict(operators), autocast_lists()

    def find(name: str, notes: list[str]) -> Iterator[Operator]:
        if "::" in name:
            yield operators.setdefault(name.partition("(")[0], outside_aten(name))
        elif name in lists:
            yield from (operators[member] for member in lists[name])
        elif name in operators:
            # In some releases, PyTorch makes an optional one from its out= form.
            if not ("optional" in notes and operators[name].native.structured_delegate):
                yield operators[name]
        elif "optional" not in notes:
            close = difflib.get_close_matches(name, operators, 1)
            hint = f"; is it {close[0]}?" if close else ""
            raise TableError(f"the installed torch has no operator {name}{hint}")

    for family, sections in yaml.safe_load(text).items():
        after = sections.pop("after", "")
        if unknown := sections.keys() - WAYS:
            raise TableError(f"{family}: a family has no section '{min(unknown)}'")
        families[family] = [
            _checked(Entry(operator, way, notes.split(), row, after))
            for way, items in sections.items()
            for name, notes, row in _listed(items)
            for operator in find(name, notes.split())
        ]
        for entry in families[family]:
            served = {(entry.operator, key) for key in entry.keys}
            if served & seen:
                raise TableError(f"{entry.operator.name} is in the table twice")
            seen |= served
    return families
