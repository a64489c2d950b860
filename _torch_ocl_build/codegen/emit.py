"""The text of the generated C++."""

import json
from collections.abc import Iterator
from pathlib import Path

from .schemas import LAYOUTS, Operator
from .table import FIELDS, Entry

_LONGEST_LITERAL = 8000  # MSVC takes 16,380 bytes in one piece, and 65,535 in all
_BANNER = "// Generated from table.yaml and the kernels. Do not edit."
_TENSORS = ("at::Tensor &", "optional<at::Tensor> &", "at::TensorList", "at::ITensorListRef &")
# A meta function takes optional arguments by reference.
_FOR_META = {
    "const ::std::optional<at::Tensor> &": "ocl::tensor_ref({})",
    "const ::std::optional<at::Scalar> &": "ocl::scalar_ref({})",
}

# An operator, and the statements that compute it.
Wrapper = tuple[Operator, list[str]]


def _signature(operator: Operator, prefix: str = "", symbolic: bool = False) -> str:
    parameters = operator.symbolic_parameters if symbolic else operator.parameters
    listed = ", ".join(f"{kind} {name}" for kind, name in parameters)
    return f"{operator.returns} {prefix}{operator.identifier}({listed})"


def _arguments(operator: Operator, outs: bool = True) -> str:
    return ", ".join(name for _, name in operator.parameters if outs or name not in operator.outs)


def _declaration(entry: Entry) -> str:
    """A structured operator's function is given its checked and resized outputs."""
    operator = entry.operator
    if not operator.native.structured:
        return _signature(operator, symbolic="above_autograd" in entry.notes) + ";"
    iterator = "at::TensorIteratorBase & iter, " if operator.iterates else ""
    parameters = ", ".join(
        f"{'const ' * (name in operator.outs)}{kind} {name}" for kind, name in operator.parameters
    )
    return f"void {operator.identifier}({iterator}{parameters});"


def declarations(entries: list[Entry]) -> str:
    lines = [_BANNER, "#pragma once", '#include "ops/wrappers.h"', "", "namespace ocl::ops {"]
    lines += (_declaration(entry) for entry in entries if entry.way == "cpp")
    return "\n".join([*lines, "}", ""])


def _for_meta(operator: Operator) -> str:
    parameters = operator.forms["functional"].parameters
    return ", ".join(_FOR_META.get(kind, "{}").format(name) for kind, name in parameters)


def _outputs(operator: Operator) -> list[str]:
    return [f"op.output({i})" for i in range(len(operator.outs))]


def _structured(operator: Operator, compute: str, base: str = "") -> Iterator[Wrapper]:
    arguments = _for_meta(operator)
    base = base or f"at::meta::structured_{operator.forms['functional'].identifier}"
    kind = f"ocl::Structured<{base}, {len(operator.outs)}>"
    for form, variant in operator.forms.items():
        given = {"functional": [], "inplace": ["self"], "out": operator.outs}[form]
        outputs = ", ".join(f"&{name}" for name in given)
        results = given or [f"op.take({i})" for i in range(len(operator.outs))]
        result = results[0] if len(results) == 1 else "{" + ", ".join(results) + "}"
        make = f"{kind} op(ocl::Form::{form}, {{{outputs}}});"
        meta = f"op.meta({arguments});"
        meta = "[[maybe_unused]] auto known = " * bool(operator.native.precomputed) + meta
        yield variant, [make, meta, compute, "op.finish();", f"return {result};"]


def _cpp(operator: Operator, listed: list[Operator]) -> Iterator[Wrapper]:
    function = f"ocl::ops::{operator.identifier}"
    if operator.native.structured:
        arguments = ["op"] * operator.iterates + [_arguments(operator, outs=False)]
        arguments += _outputs(operator)
        yield from _structured(operator, f"{function}({', '.join(arguments)});")
        return
    yield operator, [f"return {function}({_arguments(operator)});"]
    out = operator.forms.get("out")
    if out and out.needs_backend and out not in listed and operator.forms["functional"] is operator:
        call = f"{function}({_arguments(out, outs=False)})"
        yield out, [f"return ocl::copy_to_outs({call}, {', '.join(out.outs)});"]


def _for_impl(operator: Operator) -> str:
    """The meta function's arguments, with what it has precomputed in their place or after them."""
    known = operator.native.precomputed
    arguments = []
    for kind, name in operator.forms["functional"].parameters:
        if known and name in known.replace:
            arguments += [f"known.{part.name}" for part in known.replace[name]]
        else:
            arguments.append(_FOR_META.get(kind, "{}").format(name))
    arguments += [f"known.{part.name}" for part in known.add] if known else []
    return ", ".join(arguments + _outputs(operator))


def _borrowed(operator: Operator) -> Iterator[Wrapper]:
    if operator.native.structured:
        base = f"at::native::structured_{operator.shared_kernel}"
        yield from _structured(operator, f"op.impl({_for_impl(operator)});", base)
    else:
        yield operator, [f"return at::native::{operator.shared_kernel}({_arguments(operator)});"]


def _wrappers(entry: Entry, listed: list[Operator]) -> Iterator[Wrapper]:
    operator = entry.operator
    if entry.way == "cpp":
        return _cpp(operator, listed)
    if entry.way == "borrowed":
        return _borrowed(operator)
    scalars = ", ".join(entry.row["scalars"].split())
    return _structured(operator, f"ocl::run(row_{operator.identifier}, op, {{{scalars}}});")


def _row_definition(entry: Entry) -> Iterator[str]:
    name, row = f"row_{entry.operator.identifier}", entry.row
    members = (f".{key} = {json.dumps(row[key])}" for key in FIELDS.split() if row.get(key))
    yield f"constexpr ocl::Pointwise {name}{{{', '.join(members)}}};"
    if stub := row.get("stub"):
        yield f"REGISTER_PRIVATEUSE1_DISPATCH({stub.split('::')[1]}, &ocl::as_stub<{name}>)"


def _checks_devices(operator: Operator, notes: list[str]) -> bool:
    return operator.native.device_check.name != "NoCheck" and "any_device" not in notes


def _devices(operator: Operator, notes: list[str]) -> str:
    if not operator.native.device_guard:
        return "ocl::Devices()"
    if ("::std::optional<at::Device>", "device") in operator.parameters:
        return 'ocl::Devices().add("device", device)'
    checked = f'"{operator.native.func.name.name}"' if _checks_devices(operator, notes) else ""
    tensors = (name for kind, name in operator.parameters if kind.endswith(_TENSORS))
    return f"ocl::Devices({checked})" + "".join(f'.add("{name}", {name})' for name in tensors)


def _wrapper(operator: Operator, body: list[str], notes: list[str]) -> Iterator[str]:
    yield f"\n{_signature(operator, 'wrap_')} {{"
    yield f"  return ocl::guarded({_devices(operator, notes)}, [&]() -> {operator.returns} {{"
    yield from (f"    {line}" for line in body)
    fallback = f"ocl::OnCpu<at::_ops::{operator.identifier}>::call({_arguments(operator)})"
    yield f"  }}, [&]() -> {operator.returns} {{ return {fallback}; }});"
    yield "}"


def _boxed(entry: Entry) -> Iterator[tuple[Operator, str]]:
    """The overloads that one boxed function serves, with no wrapper of their own."""
    operator, checks = entry.operator, json.dumps(_checks_devices(entry.operator, entry.notes))
    if operator.is_foreach and entry.row:
        function = f"ocl::guarded_boxed<ocl::as_foreach<row_{operator.identifier}>, false>"
        yield operator, function
        if operator.returns != "void":
            yield operator.forms["inplace"], function
    elif "stub" in entry.row or "cpu_only" in entry.notes:
        yield operator, f"ocl::guarded_boxed<ocl::as_for_cpu, {checks}>"


def _borrowed_sparse(entry: Entry) -> Iterator[tuple[Operator, str]]:
    """The overloads that an entry brings, and their dispatch keys."""
    forms = entry.operator.forms.values() if "all_forms" in entry.notes else [entry.operator]
    for operator in forms:
        for layout in entry.layouts:
            if layout in operator.shared_layouts:
                yield operator, f"{LAYOUTS[layout]}PrivateUse1"


def _headers(operator: Operator) -> Iterator[str]:
    stem = f"ATen/ops/{operator.native.root_name}"
    yield f"<{stem}_ops.h>"
    if operator.native.structured:
        yield f"<{stem}_meta.h>"
    if operator.shared_kernel:
        yield f"<{stem}_native.h>"


def registrations(family: str, entries: list[Entry]) -> str:
    headers: set[str] = set()
    definitions: list[str] = []
    blocks: dict[str, list[str]] = {}
    listed = [entry.operator for entry in entries if entry.way != "python"]

    def register(
        entry: Entry, op: Operator, function: str, key: str = "PrivateUse1", is_boxed: bool = False
    ) -> None:
        label = "composed" if "composed" in entry.notes or entry.layouts else "kernel"
        given = f'library, "{op.name}", "ocl {label}"'
        call = f"serve_boxed<&{function}>({given})" if is_boxed else f"serve({given}, &{function})"
        blocks.setdefault(key, []).append(f"  ocl::{call};")

    for entry in entries:
        definitions += _row_definition(entry) if entry.row else ()
        if stub := entry.row.get("stub"):
            headers.add(f"<ATen/native/{stub.split('::')[0]}.h>")
        if "chooses_one" in entry.notes:
            headers.add('"ops/reduce_ties.h"')
            register(entry, entry.operator, "ocl::ops::share_ties", "AutogradPrivateUse1", True)
        if entry.way == "python":
            continue
        if entry.layouts:
            headers.add('"device/sparse.h"')
            for operator, key in _borrowed_sparse(entry):
                register(entry, operator, "ocl::as_for_sparse_cpu", key, is_boxed=True)
        elif "above_autograd" in entry.notes:
            function = f"ocl::ops::{entry.operator.identifier}"
            register(entry, entry.operator, function, "AutogradPrivateUse1")
            if "in_inference" in entry.notes:
                register(entry, entry.operator, function)
        elif boxed := list(_boxed(entry)):
            for operator, function in boxed:
                register(entry, operator, function, is_boxed=True)
        else:
            for operator, body in _wrappers(entry, listed):
                headers.update(_headers(operator))
                definitions += _wrapper(operator, body, entry.notes)
                register(entry, operator, f"wrap_{operator.identifier}")
    lines = [_BANNER, f'#include "generated/{family}.h"']
    lines += (f"#include {header}" for header in sorted(headers))
    lines += ["", "namespace at::native {", "namespace {", *definitions]
    for key, block in blocks.items():
        lines += ["", f"TORCH_LIBRARY_IMPL(aten, {key}, library) {{", *block, "}"]
    return "\n".join([*lines, "}", "}", ""])


def python_operators(families: dict[str, list[Entry]]) -> str:
    """The items of a map from each overload to its family and notes.

    The sparse layouts that an entry serves follow the overload's name, after spaces.
    """
    lines = [_BANNER]
    for family, entries in families.items():
        for entry in (entry for entry in entries if entry.way == "python"):
            notes = ", ".join(f'std::string("{note}")' for note in entry.notes)
            label = " ".join([entry.operator.name, *entry.layouts])
            lines.append(f'{{"{label}", {{"{family}", {{{notes}}}}}}},')
    return "\n".join([*lines, ""])


def kernel_sources(folder: Path) -> str:
    lines = [_BANNER, '#include "runtime/sources.h"', "", "namespace ocl {"]
    # Counting a text's characters would exceed a compiler's limit on constant expressions.
    lines += ["using namespace std::string_view_literals;", "constexpr SourceFile kFiles[] = {"]
    for path in sorted([*folder.rglob("*.cl"), *folder.glob("*.h")]):
        text = path.read_text("utf-8")
        pieces = (text[at : at + _LONGEST_LITERAL] for at in range(0, len(text), _LONGEST_LITERAL))
        literal = " ".join(f'R"source({piece})source"' for piece in pieces)
        lines.append(f'{{"{path.relative_to(folder).as_posix()}", {literal}sv}},')
    lines += ["};", "std::span<const SourceFile> source_files() { return kFiles; }", "}", ""]
    return "\n".join(lines)
