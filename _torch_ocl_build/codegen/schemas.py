"""The installed torch's operators: C++ signatures from its header, the rest from torchgen."""

import functools
import re
from dataclasses import dataclass, field
from pathlib import Path

import torchgen
from torchgen import local
from torchgen.api import dispatcher
from torchgen.gen import get_grouped_native_functions, parse_native_yaml
from torchgen.model import DispatchKey, Location, NativeFunction, NativeFunctionsGroup

from ..declarations import read_declarations, torch_folder

TORCH = torch_folder()

# Kernels see concrete sizes only, and the dispatcher converts for them.
_CONCRETE = {
    "at::OptionalSymIntArrayRef": "at::OptionalIntArrayRef",
    "c10::SymIntArrayRef": "at::IntArrayRef",
    "c10::SymInt": "int64_t",
}

# The table's names for the layouts of tensors, and what their dispatch keys begin with.
LAYOUTS = {
    "dense": "",
    "coo": "Sparse",
    "compressed": "SparseCsr",
    "nested": "NestedTensor",
    "quantized": "Quantized",
}


@dataclass(eq=False)
class Operator:
    name: str  # without its namespace
    returns: str
    symbolic_parameters: tuple[tuple[str, str], ...]  # C++ type and name
    needs_backend: bool
    native: NativeFunction
    shared_kernel: str | None  # the at::native function that serves both the CPU and a GPU
    shared_layouts: set[str]  # the layouts that have such a function
    forms: dict[str, "Operator"] = field(default_factory=dict, repr=False)
    namespace: str = "aten"
    schema: str = ""  # of an operator that torch-ocl defines

    @property
    def identifier(self) -> str:
        return self.name.replace(".", "_")

    @property
    def parameters(self) -> list[tuple[str, str]]:
        return [(_concrete(kind), name) for kind, name in self.symbolic_parameters]

    @property
    def iterates(self) -> bool:
        return self.native.structured_inherits == "TensorIteratorBase"

    @property
    def is_foreach(self) -> bool:
        return self.name.startswith("_foreach_")

    @property
    def outs(self) -> list[str]:
        return [argument.name for argument in self.native.func.arguments.out]


def _concrete(kind: str) -> str:
    for symbolic, concrete in _CONCRETE.items():
        kind = kind.replace(symbolic, concrete)
    return kind


def load() -> dict[str, Operator]:
    data = Path(torchgen.__file__).parent / "packaged/ATen/native"
    parsed = parse_native_yaml(str(data / "native_functions.yaml"), str(data / "tags.yaml"))
    natives = {str(native.func.name): native for native in parsed.native_functions}

    def shared_kernel(native: NativeFunction, prefix: str = "") -> str | None:
        names = (prefix + backend for backend in ("CPU", "CUDA", "MPS", "XPU"))
        keys = (DispatchKey[name] for name in names if name in DispatchKey.__members__)
        cpu, *gpus = (
            getattr(parsed.backend_indices[key].get_kernel(native), "kernel", None) for key in keys
        )
        return cpu if cpu in gpus else None

    operators = {}
    for declaration in read_declarations():
        native = natives[declaration.name]
        operators[declaration.name] = Operator(
            declaration.name,
            declaration.returns,  # the dispatcher does not convert a symbolic result
            declaration.parameters,
            declaration.needs_backend,
            native,
            shared_kernel(native),
            {layout for layout, prefix in LAYOUTS.items() if shared_kernel(native, prefix)},
        )
    for group in get_grouped_native_functions(parsed.native_functions):
        if isinstance(group, NativeFunctionsGroup):
            members = {"functional": group.functional, "inplace": group.inplace, "out": group.out}
            forms = {form: operators[str(f.func.name)] for form, f in members.items() if f}
            for operator in forms.values():
                operator.forms = forms
    return operators


def outside_aten(text: str) -> Operator:
    """From `ocl::name(arguments) -> results`, or from the bare name of another library's."""
    namespace, _, schema = text.partition("::")
    name, bracket, rest = schema.partition("(")
    # Under a name of its own, since torchgen holds aten's names to rules.
    facts: dict[str, object] = {"func": "outside(" + (rest or ") -> ()")}
    facts["tags"] = ["nondeterministic_seeded"]  # which it wants wherever there is dropout
    with local.parametrize(
        use_const_ref_for_mutable_tensors=True, use_ilistref_for_tensor_lists=False
    ):
        native, _ = NativeFunction.from_yaml(
            facts, Location("table.yaml", 0), {"nondeterministic_seeded", "pt2_compliant_tag"}
        )
        parameters = tuple((part.type, part.name) for part in dispatcher.arguments(native.func))
        returns = dispatcher.returns_type(native.func.returns).cpp_type()
    return Operator(
        name, returns, parameters, False, native, None, set(), {}, namespace, schema * bool(bracket)
    )


@functools.cache
def stub_headers() -> dict[str, str]:
    """The header in ATen/native that declares each dispatch stub."""
    return {
        stub: path.name
        for path in (TORCH / "include/ATen/native").glob("*.h")
        for stub in re.findall(r"DECLARE_DISPATCH\([^;]*?(\w+_stub)\s*\)", path.read_text("utf-8"))
    }


def autocast_lists() -> dict[str, list[str]]:
    """The overloads that PyTorch lists for each policy of CUDA's autocast, by the list's macro."""
    header = (TORCH / "include/ATen/autocast_mode.h").read_text("utf-8").replace("\\\n", "")
    return {
        macro: [name.replace(", ", ".") for name in re.findall(r"_\((.*?)\)", body)]
        for macro, body in re.findall(r"#define (AT_FORALL_\w+)\(_\)(.*)", header)
    }
