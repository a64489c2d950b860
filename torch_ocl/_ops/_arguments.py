"""Reads kernels' parameters, and the structs and constants of arguments.h, from their source.

| Declared as | Takes |
|---|---|
| `IN(...)`, `OUT(...)` | a tensor, or None. A last one named `fault` needs no argument |
| `long`, `int`, `float`, `scalar` and so on | a number. Beyond an `int`, it takes the fallback |
| `Extent` | a size, of which the same holds |
| `Philox` | a generator, or None for the default one |
| another struct | a dict of its fields, or a sequence such as a tensor's shape |
| an array | a sequence |
| any other type | its bytes |
"""

import functools
import re
from types import SimpleNamespace

from .. import _C


def _source(file: str) -> str:
    return re.sub("//.*", "", _C.kernel_source(file))


def _constants(header: str) -> dict[str, int]:
    found = {name: int(value) for name, value in re.findall(r"#define (\w+) (.+)", header)}
    for body in re.findall(r"enum[\w ]*{([^}]*)}", header):
        value = -1
        for name, given in re.findall(r"(\w+)(?: = ([^,]+))?", body):
            found[name] = value = eval(given.replace("/", "//"), {}, found) if given else value + 1
    return found


_HEADER = _source("arguments.h")
STRUCTS = {name: body for body, name in re.findall(r"struct {([^}]*)} (\w+);", _HEADER)}
constants = SimpleNamespace(**_constants(_HEADER))


def declared(kind: str, name: str, length: str = "") -> _C.Declared:
    if length or kind == "int4":
        count = int(getattr(constants, length, length or 4))
        parts = [declared(kind if length else "int", f"{name}[{i}]") for i in range(count)]
    else:
        parts = [
            declared(own, *field)
            for own, fields in re.findall(r"(\w+) ([^;]+);", STRUCTS.get(kind, ""))
            for field in re.findall(r"(\w+)(?:\[(\w+)\])?", fields)
        ]
    return _C.Declared(name, kind, parts)


@functools.cache
def entry(file: str, name: str) -> _C.Declared:
    """A driver need not describe a kernel that it has loaded as a binary, so it is not asked."""
    found = re.search(rf"^ENTRY {name}\(([^{{]*)\) {{", _source(file), re.MULTILINE)
    if not found:
        raise ValueError(f"kernels/{file} has no ENTRY {name}")
    listed = found[1].replace("OUT(i64, fault)", "faults fault")
    listed = re.sub(r"\b(?:IN|OUT)\(\w+,\s+(\w+)\)", r"tensor \1", listed)
    parameters = [parameter.strip().rsplit(None, 1) for parameter in listed.split(",")]
    if hidden := [words[0] for words in parameters if len(words) < 2]:
        raise ValueError(f"kernels/{file}: the macro {hidden[0]} hides parameters of {name}")
    return _C.Declared(name, "kernel", [declared(*words) for words in parameters])
