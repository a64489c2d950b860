"""The layout of the source: its layers, and the stems of its families."""

import ast
import graphlib
import importlib.util
import re
from pathlib import Path

import pytest
import torch
import yaml
from helpers import ROOT

from _torch_ocl_build.codegen import schemas, table

# From the bottom up. A module belongs to the longest name that it starts with.
PYTHON_LAYERS = [
    "_torch_ocl_build",
    "torch_ocl._imports",
    "torch_ocl._native",
    "torch_ocl._C",
    "torch_ocl._ocl",
    "torch_ocl._ops",
    "torch_ocl._compiler",
    "torch_ocl.compat",
    "torch_ocl.shim",
    "torch_ocl",
    "torch_ocl._cli",
    "torch_ocl.__main__",
    "_torch_ocl_autoload",
]
NATIVE_LAYERS = [
    "runtime",
    "device",
    "launch",
    "engines",
    "ops",
    "llm",
    "comm",
    "python",
    "programs",
]

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for pattern in ("_torch_ocl_*.py", "*torch_ocl*/**/*.py", "torch_ocl/_C.pyi")
    for path in ROOT.glob(pattern)
}


def imports_of(module):
    """Also those inside functions, and those for type checking."""
    package = ".".join(FILES[module].relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{source}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else source for name in names)


IMPORTS = {module: set(imports_of(module)) & FILES.keys() for module in FILES}


def layer_of(module):
    around = [name for name in PYTHON_LAYERS if f"{module}.".startswith(f"{name}.")]
    return PYTHON_LAYERS.index(max(around, key=len))


def test_python_has_no_circle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(FILES) > 50


def test_python_imports_only_downwards():
    upwards = [(a, b) for a in FILES for b in IMPORTS[a] if layer_of(b) > layer_of(a)]
    assert not upwards


@pytest.mark.parametrize("layer", NATIVE_LAYERS)
def test_the_backend_includes_only_downwards(layer):
    text = "".join(path.read_text() for path in (ROOT / "backend" / layer).rglob("*.*"))
    included = set(re.findall(r'#include "(\w+)/', text)) - {"generated", "kernels"}
    assert included
    assert included <= set(NATIVE_LAYERS[: NATIVE_LAYERS.index(layer) + 1])


def test_only_its_own_files_call_the_operating_system():
    pattern = re.compile(
        r"#include <(?!ATen|c10|torch|pybind11|CL/|libkineto|output_base)(\S+\.h|csignal)>"
    )
    files = [path for path in ROOT.glob("backend/*/**/*.*") if pattern.search(path.read_text())]
    assert {path.stem.split("_")[1] for path in files} == {"posix", "windows"}
    assert all(path.match("runtime/os_*") for path in files)
    assert not re.search(r"#include <(c10|ATen|torch)", "".join(map(Path.read_text, files)))


FAMILIES = yaml.safe_load((ROOT / "backend/ops/table.yaml").read_text())


@pytest.mark.parametrize(
    "folder, shared",
    [("backend/ops", "layout normalization table wrappers"), ("torch_ocl/_ops", "")],
)
def test_each_file_has_its_familys_stem(folder, shared):
    stems = {path.stem for path in (ROOT / folder).glob("[a-z]*.*")}
    others = {s for s in stems if not any(f"{s}_".startswith(f"{family}_") for family in FAMILIES)}
    assert others == set(shared.split())


@pytest.mark.parametrize("family", FAMILIES)
def test_a_familys_tests_and_kernels_share_its_stem(family):
    assert (ROOT / f"tests/ops/test_{family}.py").exists()
    sources = [*ROOT.glob(f"backend/ops/{family}*"), *ROOT.glob(f"torch_ocl/_ops/{family}.py")]
    launched = re.findall(r'"(\w+)[\w/]*\.cl"', "".join(path.read_text() for path in sources))
    assert set(launched) <= {family, "special"}


def test_the_table_lists_every_overload():
    operators = schemas.load()
    listed = table.load((ROOT / "backend/ops/table.yaml").read_text(), operators)
    known = {entry.operator for entries in listed.values() for entry in entries}
    known |= {form for operator in known for form in operator.forms.values()}
    for key in ("PrivateUse1", "AutogradPrivateUse1"):
        names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
        registered = {name.removeprefix("aten::") for name in names if name.startswith("aten::")}
        assert registered
        assert registered <= {operator.name for operator in known}
