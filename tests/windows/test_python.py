"""The Python that needs no native library."""

import ast
import importlib.util
import re
import sys
from pathlib import Path

import pytest
from filelock import FileLock, Timeout
from packaging.requirements import Requirement

from _torch_ocl_build import codegen, library, native, on_demand, toolchain
from _torch_ocl_build.system import host

ROOT = library.SOURCES


def test_every_standard_module_and_name_exists_here():
    files = [*ROOT.glob("*torch_ocl*/**/*.py"), ROOT / "_torch_ocl_autoload.py"]
    assert len(files) > 50
    for path in (path for path in files if path.name != "posix.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        names = {a.name for n in nodes if isinstance(n, ast.Import) for a in n.names}
        sources = {n.module for n in nodes if isinstance(n, ast.ImportFrom) and not n.level}
        standard = sys.stdlib_module_names & (names | sources)
        modules = {name: importlib.import_module(name) for name in standard}
        for node in nodes:
            if (
                isinstance(node, ast.Attribute)
                and getattr(node.value, "id", "") in standard & names
            ):
                assert hasattr(modules[node.value.id], node.attr), f"{path}:{node.lineno}"


def test_the_cache_is_in_the_users_local_data(folder, monkeypatch):
    for name in ("TORCH_OCL_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LOCALAPPDATA", str(folder))
    assert library.cached_folder().parent == folder / "torch_ocl"
    monkeypatch.setenv("TORCH_OCL_CACHE_DIR", "~\\my cache")
    assert library.cached_folder().parent == Path.home() / "my cache"


def test_a_build_is_found_only_where_others_cannot_write(folder, monkeypatch, open_to_everyone):
    monkeypatch.setenv("TORCH_OCL_CACHE_DIR", str(folder))
    assert library.find() is None
    built = library.cached_folder()
    lock = on_demand._take_lock(built)
    with pytest.raises(Timeout):
        FileLock(built / "lock").acquire(blocking=False)
    lock.release()
    (built / library.BINDINGS).touch()
    (built / library.STAMP).write_text(library.identity())
    assert library.find() == built
    open_to_everyone(built)
    assert library.find() is None
    with pytest.raises(toolchain.BuildError, match="other users can write"):
        on_demand.build_in_cache()


def test_generated_code_suits_microsofts_compiler(folder):
    assert len(codegen.generate(ROOT, folder)) > 20
    text = (folder / "kernel_sources.cpp").read_text("utf-8")
    assert '{"common/types.cl", ' in text
    pieces = re.findall(r'R"source\((.*?)\)source"', text, re.DOTALL)
    assert max(len(piece.encode()) for piece in pieces) <= 16380
    assert max(path.stat().st_size for path in ROOT.glob("kernels/**/*.*")) < 65535


def test_registered_drivers(register):
    register(r"C:\Program Files\Käufer\cl.dll")
    register("off.dll", is_off=1)
    libraries = [name for _, name in host.registered_drivers()]
    assert r"C:\Program Files\Käufer\cl.dll" in libraries and "off.dll" not in libraries
    assert not any(hint.startswith("No driver is registered") for hint in host.hints())


def test_cores_and_memory():
    cores, memory = host.cores_and_memory()
    assert cores >= 1 and memory > 1 << 28


def test_the_wheels_requirements_have_what_the_build_imports():
    assert int(native._jobs()) >= 1 and "win32api" in sys.modules
    lines = (ROOT / "requirements-wheels.txt").read_text().splitlines()
    wanted = [Requirement(line) for line in lines if not line.startswith("#")]
    assert "pywin32" in {each.name for each in wanted if not each.marker or each.marker.evaluate()}
