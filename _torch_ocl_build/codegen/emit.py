"""The text of the generated C++."""

import json
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path

from .schemas import Operator
from .table import Family, Row

_BANNER = "// Generated from table.yaml and the kernels. Do not edit."
_TENSORS = ("at::Tensor &", "optional<at::Tensor> &", "at::TensorList", "at::ITensorListRef &")
# A meta function takes optional arguments by reference.
_FOR_META = {
    "const ::std::optional<at::Tensor> &": "ocl::tensor_ref({})",
    "const ::std::optional<at::Scalar> &": "ocl::scalar_ref({})",
}

# An operator, and the statements that compute it.
Wrapper = tuple[Operator, list[str]]


def _parameters(operator: Operator) -> str:
    return ", ".join(f"{kind} {name}" for kind, name in operator.parameters)


def _arguments(operator: Operator, outs: bool = True) -> str:
    return ", ".join(name for _, name in operator.parameters if outs or name not in operator.outs)


def _iterates(operator: Operator) -> bool:
    return operator.native.structured_inherits == "TensorIteratorBase"


def _declaration(operator: Operator) -> str:
    """A structured operator's function is given its checked and resized outputs."""
    if not operator.native.structured:
        return f"{operator.returns} {operator.identifier}({_parameters(operator)});"
    iterator = "at::TensorIteratorBase & iter, " if _iterates(operator) else ""
    parameters = ", ".join(
        f"{'const ' * (name in operator.outs)}{kind} {name}" for kind, name in operator.parameters
    )
    return f"void {operator.identifier}({iterator}{parameters});"


def declarations(family: Family) -> str:
    lines = [_BANNER, "#pragma once", '#include "ops/wrappers.h"', "", "namespace ocl::ops {"]
    lines += map(_declaration, family.kernels + family.across_devices + family.composed)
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
        meta = "auto known = " * ("known." in compute) + f"op.meta({arguments});"
        yield (
            variant,
            [make, meta, compute, "op.finish();", f"return {result};"],
        )


def _own(operator: Operator, listed: list[Operator]) -> Iterator[Wrapper]:
    function = f"ocl::ops::{operator.identifier}"
    if operator.native.structured:
        arguments = ["op"] * _iterates(operator) + [_arguments(operator, outs=False)]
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


def _inherited(operator: Operator) -> Iterator[Wrapper]:
    if operator.native.structured:
        compute = f"op.impl({_for_impl(operator)});"
        yield from _structured(
            operator, compute, f"at::native::structured_{operator.shared_kernel}"
        )
    else:
        yield operator, [f"return at::native::{operator.shared_kernel}({_arguments(operator)});"]


def _pointwise(row: Row) -> Iterator[Wrapper]:
    scalars = ", ".join(row.scalars.split())
    return _structured(row.operator, f"ocl::run(row_{row.operator.identifier}, op, {{{scalars}}});")


def _row_definition(row: Row) -> Iterator[str]:
    name = f"row_{row.operator.identifier}"
    values = ((f.name, getattr(row, f.name)) for f in fields(row)[2:])
    members = ", ".join(f".{key} = {json.dumps(value)}" for key, value in values if value)
    yield f"constexpr ocl::Pointwise {name}{{{members}}};"
    if row.stub:
        yield f"REGISTER_PRIVATEUSE1_DISPATCH({row.stub.split('::')[1]}, &ocl::as_stub<{name}>)"


def _guard(operator: Operator) -> Iterator[str]:
    """Makes the arguments' device current; where PyTorch would, checks that there is only one."""
    tensors = [name for kind, name in operator.parameters if kind.endswith(_TENSORS)]
    if not operator.native.device_guard:
        return
    if ("::std::optional<at::Device>", "device") in operator.parameters:
        yield "c10::OptionalDeviceGuard guard(device);"
    elif operator.native.device_check.name == "NoCheck":
        yield f"c10::OptionalDeviceGuard guard(ocl::first_device({', '.join(tensors)}));"
    else:
        adds = "".join(f'.add("{name}", {name})' for name in tensors)
        same = f'ocl::SameDevice("{operator.native.func.name.name}"){adds}'
        yield f"c10::OptionalDeviceGuard guard({same}.device());"


def _wrapper(operator: Operator, body: list[str], guarded: bool) -> Iterator[str]:
    fallback = f"at::native::call_fallback_fn<&ocl::run_on_cpu, at::_ops::{operator.identifier}>"
    yield f"{operator.returns} wrap_{operator.identifier}({_parameters(operator)}) try {{"
    yield "  ocl::WithoutAutocast plain;"
    yield from (f"  {line}" for line in (*(_guard(operator) if guarded else ()), *body))
    yield "} catch (const ocl::Unsupported&) {"
    yield f"  return {fallback}::call({_arguments(operator)});"
    yield "}"


def _borrowed(operator: Operator) -> str:
    checks = json.dumps(operator.native.device_check.name != "NoCheck")
    return f"::makeFromBoxedFunction<&ocl::borrow<{checks}>>()"


def _headers(family: Family, operators: list[Operator]) -> list[str]:
    headers = {f"ATen/native/{r.stub.split('::')[0]}.h" for r in family.pointwise if r.stub}
    for operator in operators:
        headers.add(f"ATen/ops/{operator.native.root_name}_ops.h")
        if operator.native.structured:
            headers.add(f"ATen/ops/{operator.native.root_name}_meta.h")
        if operator.shared_kernel:
            headers.add(f"ATen/ops/{operator.native.root_name}_native.h")
    return [f"#include <{header}>" for header in sorted(headers)]


def registrations(family: Family) -> str:
    # The tier is the registration's label in the dispatcher, where the coverage report reads it.
    own = family.kernels + family.across_devices
    sources = [("kernel", _pointwise(row)) for row in family.pointwise if not row.stub]
    sources += [("kernel", _own(operator, own)) for operator in own]
    sources += [("kernel", _inherited(operator)) for operator in family.inherited]
    sources += [("composed", _own(operator, own)) for operator in family.composed]
    sources += [("composed", _inherited(operator)) for operator in family.inherited_composed]
    wrappers = [(tier, *wrapper) for tier, source in sources for wrapper in source]

    lines = [_BANNER, f'#include "generated/{family.name}.h"']
    lines += _headers(family, [operator for _, operator, _ in wrappers])
    lines += ['#include "ops/foreach.h"'] * bool(family.foreach)
    lines += ['#include "ops/borrow.h"', "", "namespace at::native {", "namespace {"]
    lines += (f'constexpr char code{i}[] = "{code}";' for i, code in enumerate(family.foreach))
    for row in family.pointwise:
        lines += _row_definition(row)
    for _, operator, body in wrappers:
        lines += ["", *_wrapper(operator, body, operator not in family.across_devices)]
    lines += ["", "TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {"]
    functions = [(tier, op, f"(TORCH_FN(wrap_{op.identifier}))") for tier, op, _ in wrappers]
    for i, operators in enumerate(family.foreach.values()):
        boxed = f"::makeFromBoxedFunction<&ocl::as_foreach<code{i}>>()"
        functions += [("kernel", operator, boxed) for operator in operators]
    stubbed = [row.operator for row in family.pointwise if row.stub]
    for tier, operators in (
        ("kernel", stubbed + family.borrowed),
        ("composed", family.borrowed_composed),
    ):
        functions += [(tier, operator, _borrowed(operator)) for operator in operators]
    for tier, operator, function in functions:
        labelled = f'torch::CppFunction{function}.debug("ocl {tier}")'
        lines.append(f'  library.impl("{operator.name}", {labelled});')
    return "\n".join([*lines, "}", "}", "}", ""])


def kernel_sources(folder: Path) -> str:
    lines = [_BANNER, '#include "runtime/sources.h"', "", "namespace ocl {"]
    lines.append("constexpr SourceFile kFiles[] = {")
    for path in sorted(folder.rglob("*.cl")):
        lines.append(f'{{"{path.relative_to(folder)}", R"source({path.read_text()})source"}},')
    lines += ["};", "std::span<const SourceFile> source_files() { return kFiles; }", "}", ""]
    return "\n".join(lines)
