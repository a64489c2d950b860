"""The installed torch's operators: C++ signatures from its header, the rest from torchgen."""

from dataclasses import dataclass, field
from pathlib import Path

import torchgen
from torchgen.gen import get_grouped_native_functions, parse_native_yaml
from torchgen.model import DispatchKey, NativeFunction, NativeFunctionsGroup

from ..declarations import read_declarations, torch_folder

TORCH = torch_folder()

# Kernels see concrete sizes only, and the dispatcher converts for them.
_CONCRETE = {
    "at::OptionalSymIntArrayRef": "at::OptionalIntArrayRef",
    "c10::SymIntArrayRef": "at::IntArrayRef",
    "c10::SymInt": "int64_t",
}

# The table's notes for the sparse layouts, and what their dispatch keys begin with.
LAYOUTS = {"coo": "Sparse", "compressed": "SparseCsr"}


@dataclass(eq=False)
class Operator:
    name: str
    returns: str
    symbolic_parameters: tuple[tuple[str, str], ...]  # C++ type and name
    needs_backend: bool
    native: NativeFunction
    shared_kernel: str | None  # the at::native function that serves both the CPU and a GPU
    shared_layouts: set[str]  # the sparse layouts that have such a function
    forms: dict[str, "Operator"] = field(default_factory=dict, repr=False)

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
        keys = (DispatchKey.parse(prefix + backend) for backend in ("CPU", "CUDA", "MPS", "XPU"))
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
