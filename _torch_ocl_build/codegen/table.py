"""Reads backend/ops/table.yaml, which describes its own format, and checks it against torch."""

import difflib
from dataclasses import dataclass, field, fields
from typing import Any

import yaml

from .schemas import Operator

_NUMBERS = ("const at::Scalar &", "double")


class TableError(Exception):
    """The table disagrees with itself or with the installed torch."""


@dataclass
class Row:
    """A pointwise operator. Apart from the first two, the fields are those of ocl::Pointwise."""

    operator: Operator
    stub: str | None = None
    inputs: str = ""
    scalars: str = ""
    outputs: str | None = None
    floating: str | None = None
    integral: str | None = None
    boolean: str | None = None
    code: str | None = None
    complex: str | None = None
    library: str | None = None
    exact_numbers: bool = False


@dataclass
class Family:
    name: str
    pointwise: list[Row] = field(default_factory=list)
    foreach: dict[str, list[Operator]] = field(default_factory=dict)
    kernels: list[Operator] = field(default_factory=list)
    across_devices: list[Operator] = field(default_factory=list)
    composed: list[Operator] = field(default_factory=list)
    inherited: list[Operator] = field(default_factory=list)
    inherited_composed: list[Operator] = field(default_factory=list)
    borrowed: list[Operator] = field(default_factory=list)
    borrowed_composed: list[Operator] = field(default_factory=list)


def _row(operator: Operator, given: dict[str, Any]) -> Row:
    if unknown := given.keys() - {f.name for f in fields(Row)}:
        raise TableError(f"{operator.name}: a row has no field '{min(unknown)}'")
    row = Row(operator, **given)
    if given.get("complex") is True:
        row.complex = row.floating or row.code
    if not row.stub and operator.native.structured_inherits != "TensorIteratorBase":
        raise TableError(f"{operator.name} builds no TensorIterator, so its row needs a stub")
    parameters = [(kind, name) for kind, name in operator.parameters if name not in operator.outs]
    if "inputs" not in given:
        row.inputs = " ".join(name for kind, name in parameters if kind.endswith("Tensor &"))
    if "scalars" not in given:
        inputs = row.inputs.split()
        row.scalars = " ".join(n for kind, n in parameters if kind in _NUMBERS and n not in inputs)
    return row


def load(text: str, operators: dict[str, Operator]) -> list[Family]:
    seen: set[str] = set()

    def find(name: str, inherited: bool) -> Operator:
        if name not in operators:
            close = difflib.get_close_matches(name, operators, 1)
            hint = f"; is it {close[0]}?" if close else ""
            raise TableError(f"the installed torch has no operator {name}{hint}")
        if name in seen:
            raise TableError(f"{name} is in the table twice")
        seen.add(name)
        operator = operators[name]
        if delegate := operator.native.structured_delegate:
            raise TableError(f"{name} is generated from {delegate}: list that instead")
        if inherited and not operator.shared_kernel:
            raise TableError(f"torch has no device-neutral function for {name} to inherit")
        return operator

    families = []
    for name, sections in yaml.safe_load(text).items():
        family = Family(name)
        absent = set(sections.pop("not_in_every_torch", ())) - operators.keys()
        for section, entries in sections.items():
            if section == "pointwise":
                family.pointwise = [_row(find(op, False), row) for op, row in entries.items()]
            elif section == "foreach":
                for code, names in entries.items():
                    listed = [find(op, False) for op in names]
                    in_place = [op.forms["inplace"] for op in listed if op.returns != "void"]
                    family.foreach[code] = listed + in_place
            elif section != "name" and hasattr(family, section):
                inherited = section.startswith("inherited")
                setattr(
                    family, section, [find(op, inherited) for op in entries if op not in absent]
                )
            else:
                raise TableError(f"{name}: a family has no section '{section}'")
        families.append(family)
    return families
