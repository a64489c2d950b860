"""The layout of the source: its layers, and the stems of its families."""

import ast
import graphlib
import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

from _torch_ocl_build.codegen import emit, schemas, table
from torch_ocl import _ops

# From the bottom up. A module belongs to the longest name that it starts with.
PYTHON_LAYERS = [
    "_torch_ocl_build",
    "_torch_ocl_workloads.workload",
    "_torch_ocl_workloads.measure",
    "torch_ocl._imports",
    "torch_ocl._native",
    "torch_ocl._C",
    "torch_ocl._ocl",
    "torch_ocl._codegen",
    "torch_ocl._ops",
    "torch_ocl._compiler",
    "torch_ocl._flash_attn",
    "torch_ocl.compat",
    "torch_ocl.shim",
    "torch_ocl",
    "_torch_ocl_workloads",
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


def test_only_the_runtime_calls_opencl_and_no_code_compares_a_drivers_name():
    def users(pattern):
        return {p for p in ROOT.glob("backend/*/**/*.*") if re.search(pattern, p.read_text())}

    assert {path.parent.name for path in users(r"api\(\)\.cl|OCL_CALL|OCL_CREATE")} == {"runtime"}
    compared = r'(vendor|platform|driver_version|(p|properties)\.name)( [=!]= "|\.(find|\w+_with))'
    assert not users(compared)


def test_only_its_own_files_call_the_operating_system():
    pattern = re.compile(
        r"#include <(?!ATen|c10|torch|pybind11|CL/|libkineto|output_base)(\S+\.h|csignal)>"
    )
    files = [path for path in ROOT.glob("backend/*/**/*.*") if pattern.search(path.read_text())]
    assert {path.stem.split("_")[1] for path in files} == {"posix", "windows"}
    assert all(path.match("runtime/os_*") for path in files)
    assert not re.search(r"#include <(c10|ATen|torch)", "".join(map(Path.read_text, files)))


TABLE = table.load((ROOT / "backend/ops/table.yaml").read_text(), schemas.load())


@pytest.mark.parametrize(
    "folder, shared",
    [("backend/ops", "checks layout normalization table wrappers"), ("torch_ocl/_ops", "")],
)
def test_each_file_has_its_familys_stem(folder, shared):
    files = [path for path in (ROOT / folder).rglob("[a-z]*.*") if path.suffix != ".pyc"]
    stems = {path.relative_to(ROOT / folder).with_suffix("").as_posix() for path in files}
    others = {s for s in stems if not any(re.match(f"{family}($|[_/])", s) for family in TABLE)}
    assert others == set(shared.split())


@pytest.mark.parametrize("family", TABLE)
def test_a_familys_tests_and_kernels_share_its_stem(family):
    stem = Path(family).name
    stems = {stem, stem.partition("_")[0]} if "/" in family else {stem}
    assert any([*ROOT.glob(f"tests/*/test_{s}.py"), *ROOT.glob(f"tests/{s}")] for s in stems)
    sources = [*ROOT.glob(f"backend/ops/{family}*"), *ROOT.glob(f"torch_ocl/_ops/{family}.py")]
    launched = re.findall(r'"(\w+)[\w/]*\.cl"', "".join(path.read_text() for path in sources))
    assert set(launched) <= {stem, "special"}


def test_every_registration_comes_from_the_table():
    """Compares the live dispatcher before and after the import, for all keys and namespaces."""
    code = r"""
import json, re, sys, torch, torch._inductor.compile_fx, torch.distributed.tensor.experimental

def registered():
    dumps = {name: torch._C._dispatch_dump(name) for name in torch._C._dispatch_get_all_op_names()}
    kernel = re.compile(r"^(\w+)\S*: .* :: ", re.MULTILINE)
    return {(name, key) for name, dump in dumps.items() for key in kernel.findall(dump)}

before = registered()
import torch_ocl
torch_ocl.shim.enable()
json.dump([*registered() - before], sys.stdout)
"""
    environment = os.environ | {"TORCH_OCL_AUTOLOAD": "0"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment)
    served = [kernel for entries in TABLE.values() for _, kernel in emit.kernels(entries)]
    listed = {(f"{k.operator.namespace}::{k.operator.name}", key) for k in served for key in k.keys}
    in_python = [entry for entry in _ops.ENTRIES if not entry.family.startswith("libraries")]
    listed |= {(entry.name, key) for entry in in_python for key in entry.keys}
    assert set(map(tuple, json.loads(output))) == listed


def test_no_other_file_can_register():
    """For what registers only once a library is imported."""
    pattern = re.compile(r"Library\(|register_(kernel|fake|auto)|library\.(impl|def|custom_op)")
    files = [path for path in ROOT.glob("torch_ocl/**/*.py") if pattern.search(path.read_text())]
    # The other two pass on kernels that are already registered: a user's for CUDA, and our own.
    allowed = {"_ops/__init__.py", "compat/_cuda/kernels.py", "_compare/watch.py"}
    assert {path.relative_to(ROOT / "torch_ocl").as_posix() for path in files} == allowed
