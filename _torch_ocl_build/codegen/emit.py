"""The text of the generated C++."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .schemas import Operator, stub_headers
from .table import FIELDS, KEYS, Entry

_LONGEST_LITERAL = 8000  # MSVC takes 16,380 bytes in one piece, and 65,535 in all
_BANNER = "// Generated from table.yaml and the kernels. Do not edit."
_TENSORS = ("at::Tensor &", "optional<at::Tensor> &", "at::TensorList", "at::ITensorListRef &")
# A meta function takes optional arguments by reference.
_FOR_META = {
    "const ::std::optional<at::Tensor> &": "ocl::tensor_ref({})",
    "const ::std::optional<at::Scalar> &": "ocl::scalar_ref({})",
}
_TAGS = {
    "inference": "at::Tag::pt2_compliant_tag",
    "any_layout": "at::Tag::flexible_layout",
    "random": "at::Tag::nondeterministic_seeded",
}
_NO_GRADIENT = "torch::autograd::autogradNotImplemented{}Fallback()"

# An operator, and the statements that compute it.
Wrapper = tuple[Operator, list[str]]


class Kernel(NamedTuple):
    """What the dispatcher calls for an overload."""

    operator: Operator
    keys: list[str]
    function: str
    definition: tuple[str, ...] = ()


def _signature(operator: Operator, prefix: str = "", symbolic: bool = False) -> str:
    parameters = operator.symbolic_parameters if symbolic else operator.parameters
    listed = ", ".join(f"{kind} {name}" for kind, name in parameters)
    return f"{operator.returns} {prefix}{operator.identifier}({listed})"


def _arguments(operator: Operator, outs: bool = True) -> str:
    return ", ".join(name for _, name in operator.parameters if outs or name not in operator.outs)


def _scope(entry: Entry) -> str:
    """The namespace of an entry's function, within ocl::ops."""
    return "" if entry.keys[0] in ("dense", "autograd", "composite") else entry.keys[0]


def _declaration(entry: Entry) -> str:
    """A structured operator's function is given its checked and resized outputs."""
    operator = entry.operator
    if entry.shared_function:
        return f"ocl::Boxed {entry.shared_function};"
    if scope := _scope(entry):
        return f"namespace {scope} {{ {_signature(operator)}; }}"
    if not operator.native.structured:
        return _signature(operator, symbolic=not entry.is_guarded) + ";"
    iterator = "at::TensorIteratorBase & iter, " if operator.iterates else ""
    parameters = ", ".join(
        f"{'const ' * (name in operator.outs)}{kind} {name}" for kind, name in operator.parameters
    )
    return f"void {operator.identifier}({iterator}{parameters});"


def declarations(entries: list[Entry]) -> str:
    lines = [_BANNER, "#pragma once", '#include "ops/layout.h"', "", "namespace ocl::ops {"]
    lines += dict.fromkeys(_declaration(entry) for entry in entries if entry.way == "cpp")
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


def _function(entry: Entry) -> str:
    return "::".join(filter(None, ["ocl::ops", _scope(entry), entry.operator.identifier]))


def _wrappers(entry: Entry, listed: list[Operator]) -> Iterator[Wrapper]:
    operator = entry.operator
    if _scope(entry):
        return iter([(operator, [f"return {_function(entry)}({_arguments(operator)});"])])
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
        yield f"REGISTER_PRIVATEUSE1_DISPATCH({stub}, &ocl::as_stub<{name}>)"


def _checks_devices(operator: Operator, notes: list[str]) -> bool:
    return operator.native.device_check.name != "NoCheck" and "any_device" not in notes


def _devices(operator: Operator, notes: list[str]) -> str:
    if not operator.native.device_guard:
        return "ocl::Devices()"
    if ("::std::optional<at::Device>", "device") in operator.parameters:
        return 'ocl::Devices().add("device", device)'
    checked = f'"{operator.name.partition(".")[0]}"' if _checks_devices(operator, notes) else ""
    tensors = (name for kind, name in operator.parameters if kind.endswith(_TENSORS))
    return f"ocl::Devices({checked})" + "".join(f'.add("{name}", {name})' for name in tensors)


def _wrapped(entry: Entry, operator: Operator, body: list[str]) -> Kernel:
    prefix, returns = f"wrap_{_scope(entry)}", operator.returns
    function, (stem, _, overload) = prefix + operator.identifier, operator.name.partition(".")
    given = filter(None, [f'"{operator.namespace}::{stem}", "{overload}"', _arguments(operator)])
    on_cpu = f"return ocl::Fallback<decltype({function})>::call({', '.join(given)});"
    definition = (
        f"\n{_signature(operator, prefix)} {{",
        f"  return ocl::guarded({_devices(operator, entry.notes)}, [&]() -> {returns} {{",
        *(f"    {line}" for line in body),
        # Another layout's function calls dense operators, which fall back by themselves.
        f"  }}, [&]() -> {returns} {{ {'throw;' if _scope(entry) else on_cpu} }});",
        "}",
    )
    return Kernel(operator, [KEYS[key] for key in entry.keys], f"&{function}", definition)


def _boxed(entry: Entry, operator: Operator, function: str, keys: list[str]) -> Kernel:
    checks = (
        keys == ["dense"] and not operator.is_foreach and _checks_devices(operator, entry.notes)
    )
    if entry.is_guarded:
        function = f"ocl::guarded_boxed<{function}, {json.dumps(checks)}>"
    return Kernel(operator, [KEYS[key] for key in keys], f"ocl::boxed<{function}>()")


def _kernels_of(entry: Entry, listed: list[Operator]) -> Iterator[Kernel]:
    operator, keys, notes = entry.operator, entry.keys, entry.notes
    if entry.shared_function:
        yield _boxed(entry, operator, f"ocl::ops::{entry.shared_function}", keys)
    elif not entry.is_guarded:
        yield Kernel(operator, [KEYS[key] for key in keys], f"&{_function(entry)}")
    elif operator.is_foreach and entry.row:
        for form in [operator] + [operator.forms.get("inplace")] * (operator.returns != "void"):
            assert form
            yield _boxed(entry, form, f"ocl::as_foreach<row_{operator.identifier}>", keys)
    elif "stub" in entry.row or "cpu_only" in notes:
        yield _boxed(entry, operator, "ocl::borrow", keys)
    elif entry.way == "borrowed" and keys != ["dense"]:
        for form in operator.forms.values() if "all_forms" in notes else [operator]:
            yield _boxed(entry, form, "ocl::borrow", [k for k in keys if k in form.shared_layouts])
    else:
        yield from (_wrapped(entry, *wrapper) for wrapper in _wrappers(entry, listed))
    if "inference" in notes:
        yield Kernel(operator, ["Autograd"], _NO_GRADIENT.format(""))
        if operator.name.endswith("_"):
            yield Kernel(operator, ["ADInplaceOrView"], _NO_GRADIENT.format("InplaceOrView"))


def kernels(entries: list[Entry]) -> Iterator[tuple[Entry, Kernel]]:
    """All that a family registers from C++."""
    native = [entry for entry in entries if entry.way != "python"]
    listed = [entry.operator for entry in native if "dense" in entry.keys]
    return ((entry, kernel) for entry in native for kernel in _kernels_of(entry, listed))


def _headers(entry: Entry, kernel: Kernel) -> Iterator[str]:
    stem = f"ATen/ops/{kernel.operator.native.root_name}"
    if kernel.definition and kernel.operator.native.structured:
        yield f"<{stem}_meta.h>"
    if kernel.definition and entry.way == "borrowed":
        yield f"<{stem}_native.h>"
    if stub := entry.row.get("stub"):
        yield f"<ATen/native/{stub_headers()[stub]}>"
    if "inference" in entry.notes:
        yield "<torch/csrc/autograd/autograd_not_implemented_fallback.h>"


def registrations(stem: str, entries: list[Entry]) -> str:
    headers: set[str] = set()
    definitions = [line for entry in entries if entry.row for line in _row_definition(entry)]
    blocks: dict[str, list[str]] = {}
    for operator, entry in {entry.operator: entry for entry in entries}.items():
        if operator.schema:
            tags = ", ".join(_TAGS[note] for note in entry.notes if note in _TAGS)
            block = blocks.setdefault(f"TORCH_LIBRARY_FRAGMENT({operator.namespace}", [])
            block.append(f'  library.def("{operator.schema}"{f", {{{tags}}}" * bool(tags)});')
    for entry, kernel in kernels(entries):
        headers.update(_headers(entry, kernel))
        definitions += kernel.definition
        label = "composed" if "composed" in entry.notes else "kernel"
        call = f'  ocl::serve(library, "{kernel.operator.name}", "ocl {label}", {kernel.function});'
        for key in kernel.keys:
            opening = f"TORCH_LIBRARY_IMPL({kernel.operator.namespace}, {key}"
            blocks.setdefault(opening, []).append(call)
    lines = [_BANNER, f'#include "generated/{stem}.h"']
    lines += (f"#include {header}" for header in sorted(headers))
    lines += ["", "namespace at::native {", "namespace {", *definitions]
    for opening, block in blocks.items():
        lines += ["", f"{opening}, library) {{", *block, "}"]
    return "\n".join([*lines, "}", "}", ""])


def python_operators(families: dict[str, list[Entry]]) -> str:
    """C++ strings of JSON, each with the fields of an Entry of torch_ocl/_ops/__init__.py."""
    lines = []
    for family, entries in families.items():
        for entry in (entry for entry in entries if entry.way == "python"):
            whole = entry.operator.identifier
            names = [whole, whole.removesuffix("_out"), entry.operator.name.partition(".")[0]]
            fields = (
                f"{entry.operator.namespace}::{entry.operator.name}",
                family.replace("/", "."),
                [entry.shared_function] if entry.shared_function else [*dict.fromkeys(names)],
                [KEYS[key] for key in entry.keys],
                entry.notes + ["guarded"] * entry.is_guarded,
                entry.after,
            )
            lines.append(f'R"json({json.dumps(fields)})json",')
    return "\n".join([_BANNER, *lines, ""])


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
