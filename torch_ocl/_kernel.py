"""A user's own OpenCL kernel, called with tensors."""

import functools
import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from . import _C

# Each OpenCL type's letter in `struct`, and the dtypes that a pointer to it takes.
_TYPES: dict[str, tuple[str, tuple[torch.dtype, ...]]] = {
    "char": ("b", (torch.int8, torch.bool)),
    "uchar": ("B", (torch.uint8, torch.bool)),
    "short": ("h", (torch.int16,)),
    "ushort": ("H", (torch.uint16, torch.float16, torch.bfloat16)),
    "int": ("i", (torch.int32,)),
    "uint": ("I", (torch.uint32,)),
    "long": ("q", (torch.int64,)),
    "ulong": ("Q", (torch.uint64,)),
    "half": ("e", (torch.float16,)),
    "float": ("f", (torch.float32, torch.complex64)),
    "double": ("d", (torch.float64, torch.complex128)),
}
_WIDTHS = (1, 2, 3, 4, 8, 16)
_LITERAL_OR_COMMENT = re.compile(
    r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//(?:\\\n|[^\n])*|/\*.*?\*/""", re.DOTALL
)
Size = int | Sequence[int]


@dataclass(frozen=True)
class LocalMemory:
    """The argument for a `local T*` parameter: so many bytes for each work-group."""

    nbytes: int


@dataclass(frozen=True)
class _Parameter:
    space: str
    name: str
    declared: str  # its type, or the one that it points to
    element: str  # the same without typedefs or a vector's width
    lanes: int

    @property
    def is_buffer(self) -> bool:
        return self.space in ("global", "constant")


@functools.cache
def _layout(element: str, lanes: int) -> struct.Struct:
    """Of a number or a vector. Three lanes take the room of four."""
    letter = _TYPES[element][0]
    return struct.Struct(f"={lanes}{letter}{struct.calcsize('=' + letter) * (lanes == 3)}x")


def _resolved(declared: str, source: str) -> tuple[str, int]:
    """What a typedef stands for, as an element and a width. Only the compiler knows.

    It answers through the size of a work-group, which can be read with no launch.
    """
    lines = ["#define OCL_IS(type) __builtin_types_compatible_p(" + declared + ", type)"]
    terms = []
    for number, element in enumerate(_TYPES, 1):
        extension = {"half": "cl_khr_fp16", "double": "cl_khr_fp64"}.get(element)
        widths = " + ".join(f"{w} * OCL_IS({element}{w if w > 1 else ''})" for w in _WIDTHS)
        if extension:
            lines += [f"#ifdef {extension}", f"#pragma OPENCL EXTENSION {extension} : enable"]
        lines.append(f"#define OCL_{element} ({widths})")
        if extension:
            single = "OCL_IS(half)" if element == "half" else "0"
            lines += ["#else", f"#define OCL_{element} {single}", "#endif"]
        terms.append((f"{number} * (OCL_{element} > 0)", f"OCL_{element}"))
    numbers, lanes = (" + ".join(each) for each in zip(*terms, strict=True))
    lines.append(f"__attribute__((reqd_work_group_size(1 + {numbers}, 1 + {lanes}, 1)))")
    lines.append("kernel void ocl_type_probe(global int* unused) {}")
    probe = _C.compile_program("ocl_type_probe", "\n".join([source, *lines]))
    number, width, _ = (size - 1 for size in probe.required_group())
    return (list(_TYPES)[number - 1], width) if number else (declared, 1)


def _parameter(line: str, source: str) -> _Parameter:
    space, name, declared = line.rstrip("*").split(" ", 2)
    declared = declared.strip()
    plain = re.fullmatch(r"([a-z]+)(2|3|4|8|16)?", re.sub(r"^unsigned\s+", "u", declared))
    if plain and plain[1] in _TYPES:
        return _Parameter(space, name, declared, plain[1], int(plain[2] or 1))
    return _Parameter(space, name, declared, *_resolved(declared, source))


def _without_comments(source: str) -> str:
    """Lines keep their numbers, and a macro that holds a comment keeps all of its lines."""

    def blank(found: re.Match[str]) -> str:
        return found[1] or " " + "\\\n" * found[0].count("\n")

    return _LITERAL_OR_COMMENT.sub(blank, source)


def _with_offsets(source: str, name: str, parameters: list[_Parameter]) -> tuple[str, str]:
    """An entry point that takes a byte offset after each buffer, and its source.

    The kernel itself is edited where it can be found, with its lines kept, since OpenCL does not
    promise that a kernel with local arrays can be called from another.
    """
    buffers = [p for p in parameters if p.is_buffer]
    moves = "".join(
        f"{p.space} {p.declared}* {p.name} = "
        f"({p.space} {p.declared}*)(({p.space} char*)ocl_buffer_{p.name} + ocl_offset_{p.name}); "
        for p in buffers
    )
    found = list(re.finditer(rf"\bvoid\s+{name}\s*\(([^{{}};#]*)\)\s*\{{", source))
    listed = found[0][1] if len(found) == 1 else ""
    renames = 0
    for p in buffers:
        both = rf"ocl_buffer_{p.name}\1, long ocl_offset_{p.name}"
        listed, count = re.subn(rf"\b{p.name}(\s*(\[[^,]*\])?)(?=\s*(,|$))", both, listed)
        renames += count == 1
    is_called = len(re.findall(rf"\b{name}\s*\(", source)) > 1
    if len(found) == 1 and renames == len(buffers) and not is_called:
        before, after = source[: found[0].start(1)], source[found[0].end(1) :]
        return name, before + listed + after.replace("{", "{ " + moves, 1)
    declarations = [
        f"{p.space} {p.declared}* ocl_buffer_{p.name}, long ocl_offset_{p.name}"
        if p.is_buffer
        else (f"local {p.declared}* " if p.space == "local" else f"{p.declared} ") + p.name
        for p in parameters
    ]
    call = f"{name}({', '.join(p.name for p in parameters)});"
    entry = f"{name}_with_offsets"
    return entry, f"{source}\nkernel void {entry}({', '.join(declarations)}) {{ {moves}{call} }}"


def _sizes(name: str, given: Size) -> list[int]:
    sizes = list(given) if isinstance(given, Sequence) else [given]
    if not 1 <= len(sizes) <= 3 or any(
        not isinstance(size, Integral) or size < 0 for size in sizes
    ):
        raise ValueError(f"{name} must be one to three integers, none negative, but is {given}")
    return [int(size) for size in sizes]


class Kernel:
    """The kernel `name` of OpenCL C `source`. It is compiled for a device at its first call there.

    `defines` become macros. A call's arguments follow the kernel's parameters: a contiguous tensor
    or None for a `global` or `constant` pointer, `LocalMemory` for a `local` one, and a number or
    a sequence for the rest. It is queued on the current stream of the tensors' device.
    """

    def __init__(self, source: str, name: str, defines: Mapping[str, object] | None = None) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError(f"{name!r} is not a kernel's name")
        self.name = name
        values = {k: int(v) if isinstance(v, bool) else v for k, v in (defines or {}).items()}
        macros = "".join(f"#define {key} {value}\n" for key, value in values.items())
        self._source = f'{macros}#line 1 "{name}"\n{source}'
        self._compiled: dict[int, tuple[_C.Program, list[_Parameter]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self._source, self.name)

    def _compile(self, index: int) -> tuple[_C.Program, list[_Parameter]]:
        with torch.accelerator.device_index(index):
            lines = _C.describe_parameters(self.name, self._source).splitlines()
            bare = _without_comments(self._source)
            parameters = [_parameter(line, bare) for line in lines]
            program = _C.compile_program(*_with_offsets(bare, self.name, parameters))
        self._compiled[index] = program, parameters
        return program, parameters

    def _tensor(self, parameter: _Parameter, value: object, index: int) -> Tensor | None:
        who = f"{self.name}: argument '{parameter.name}'"
        if value is None:
            return None
        if not isinstance(value, Tensor):
            raise TypeError(f"{who} must be a tensor, but is {type(value).__name__}")
        if value.device != torch.device("ocl", index):
            raise ValueError(f"{who} must be on ocl:{index}, but is on {value.device}")
        if not value.is_contiguous() or value.is_conj() or value.is_neg():
            raise ValueError(f"{who} must be contiguous, with no lazy conjugation; pass a copy")
        if parameter.element in _TYPES:
            dtypes = _TYPES[parameter.element][1]
            if value.dtype not in dtypes or (value.is_complex() and parameter.lanes == 1):
                raise TypeError(
                    f"{who} points to {parameter.declared}, but the tensor is {value.dtype}"
                )
            size = _layout(parameter.element, parameter.lanes).size
            if value.data_ptr() % size:
                raise ValueError(f"{who} must start at a multiple of {size} bytes; pass a copy")
        return value

    def _argument(self, parameter: _Parameter, value: Any, index: int) -> object:
        if parameter.is_buffer:
            return self._tensor(parameter, value, index)
        who = f"{self.name}: argument '{parameter.name}'"
        if parameter.space == "local":
            if not isinstance(value, LocalMemory):
                raise TypeError(f"{who} must be a LocalMemory, but is {type(value).__name__}")
            most = _C.properties(index)["local_memory_size"]
            if not 0 < value.nbytes <= most:
                raise ValueError(f"{who} asks for {value.nbytes} bytes, where 1 to {most} fit")
            return _C.Local(-(-int(value.nbytes) // 4))
        if parameter.element not in _TYPES:
            if not isinstance(value, bytes):
                raise TypeError(f"{who} is a {parameter.declared}, so pass its bytes")
            return value
        numbers = _layout(parameter.element, parameter.lanes)
        if isinstance(value, bytes) and len(value) == numbers.size:
            return value
        try:
            if isinstance(value, Tensor):
                raise TypeError
            return numbers.pack(*(value if parameter.lanes > 1 else [value]))
        except (struct.error, TypeError, OverflowError):
            shown = "a tensor" if isinstance(value, Tensor) else repr(value)
            raise TypeError(f"{who} is a {parameter.declared}, which cannot hold {shown}") from None

    def __call__(self, *arguments: Any, global_size: Size, local_size: Size | None = None) -> None:
        """`global_size` counts work-items. With no `local_size`, the driver chooses one."""
        on_device = (
            a.get_device() for a in arguments if isinstance(a, Tensor) and a.device.type == "ocl"
        )
        index = next(on_device, torch.accelerator.current_device_index())
        program, parameters = self._compiled.get(index) or self._compile(index)
        if len(arguments) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise TypeError(
                f"{self.name} takes {len(parameters)} arguments ({names}), but got {len(arguments)}"
            )
        bound = [self._argument(*pair, index) for pair in zip(parameters, arguments, strict=True)]
        items, group = _sizes("global_size", global_size), []
        if local_size is not None:
            group = _sizes("local_size", local_size)
            if len(group) != len(items) or any(
                not g or i % g for i, g in zip(items, group, strict=True)
            ):
                raise ValueError(
                    f"{self.name}: local_size {local_size} does not divide global_size "
                    f"{global_size}"
                )
        if all(items):
            _C.launch_program(program, bound, items, group)
