"""Reads backend/ops/table.yaml, which describes its own format, and checks it against torch."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from .schemas import LAYOUTS, Operator

WAYS = ("pointwise", "cpp", "borrowed", "python")
_NOTES = {
    "composed",
    "optional",
    "any_device",
    "above_autograd",
    "chooses_one",
    "cpu_only",
    "sees_out",
    "in_inference",
    "all_forms",
    "if_shared",
    *LAYOUTS,
}
_NUMBERS = ("const at::Scalar &", "double")
# Those of ocl::Pointwise that a row may give, in its order.
FIELDS = (
    "inputs scalars outputs floating integral boolean code complex library exact_numbers divisor"
)


class TableError(Exception):
    """The table disagrees with itself or with the installed torch."""


@dataclass
class Entry:
    operator: Operator
    way: str
    notes: list[str]
    row: dict[str, Any] = field(default_factory=dict)

    @property
    def layouts(self) -> list[str]:
        """The sparse layouts that it serves. Without any, it serves dense tensors."""
        return [note for note in self.notes if note in LAYOUTS]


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
    if row.get("complex") is True:
        row = row | {"complex": row.get("floating") or row["code"]}
    given = [(kind, name) for kind, name in operator.parameters if name not in operator.outs]
    inputs = row.get("inputs", " ".join(name for kind, name in given if kind.endswith("Tensor &")))
    scalars = " ".join(n for kind, n in given if kind in _NUMBERS and n not in inputs.split())
    return {"inputs": inputs, "scalars": scalars} | row


def _checked_sparse(entry: Entry) -> Entry:
    name = entry.operator.name
    if entry.way not in ("borrowed", "python"):
        raise TableError(f"{name}: a sparse overload is either borrowed or written in Python")
    lacking = set(entry.layouts) - entry.operator.shared_layouts
    if entry.way == "borrowed" and lacking and "if_shared" not in entry.notes:
        raise TableError(
            f"torch has no function for {name} that serves {min(lacking)} tensors on both the CPU "
            "and a GPU"
        )
    return entry


def _entry(operator: Operator, way: str, notes: list[str], row: dict[str, Any]) -> Entry:
    name = operator.name
    if unknown := set(notes) - _NOTES:
        raise TableError(f"{name}: there is no note '{min(unknown)}'")
    if LAYOUTS.keys() & notes:
        return _checked_sparse(Entry(operator, way, notes))
    if delegate := operator.native.structured_delegate:
        raise TableError(f"{name} is generated from {delegate}: list that instead")
    if (way == "borrowed" or "stub" in row) and not (operator.shared_kernel or "cpu_only" in notes):
        raise TableError(f"torch has no function for {name} that serves both the CPU and a GPU")
    return Entry(operator, way, notes, _completed(operator, row) if way == "pointwise" else {})


def load(text: str, operators: dict[str, Operator]) -> dict[str, list[Entry]]:
    """Each family's entries."""
    families: dict[str, list[Entry]] = {}
    seen: set[tuple[str, str]] = set()
    for family, sections in yaml.safe_load(text).items():
        if unknown := sections.keys() - WAYS:
            raise TableError(f"{family}: a family has no section '{min(unknown)}'")
        entries = families[family] = []
        for way, items in sections.items():
            for name, notes, row in _listed(items):
                for layout in LAYOUTS.keys() & notes.split() or ["strided"]:
                    if (name, layout) in seen:
                        raise TableError(f"{name} is in the table twice")
                    seen.add((name, layout))
                if name in operators:
                    if "optional" in notes and operators[name].native.structured_delegate:
                        continue  # in this release, PyTorch makes it from the out= form
                    entries.append(_entry(operators[name], way, notes.split(), row))
                elif "optional" not in notes:
                    close = difflib.get_close_matches(name, operators, 1)
                    hint = f"; is it {close[0]}?" if close else ""
                    raise TableError(f"the installed torch has no operator {name}{hint}")
    return families
