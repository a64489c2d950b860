import contextlib
import importlib
from importlib.machinery import ModuleSpec

import pytest
from helpers import ROOT, run_code

from tools.patches_page import page
from torch_ocl.compat import _patch


def library_of(patch):
    return patch.module.partition(".")[0]


def is_in_torch(patch):
    return patch.module.startswith("torch.")


@pytest.mark.parametrize(
    "patch", [*filter(is_in_torch, _patch.PATCHES)], ids=lambda patch: patch.path
)
def test_its_target_is_still_there(patch):
    importlib.import_module(patch.module)
    assert patch.is_applied


@pytest.mark.slow
@pytest.mark.parametrize(
    "library",
    sorted(
        {library_of(patch) for patch in _patch.PATCHES} - {"torch", "torchvision", "ultralytics"}
    ),
)
def test_a_library_still_has_its_targets(library):
    """Releases may keep a target in different modules. tests/vision tries the other two."""
    patches = [patch for patch in _patch.PATCHES if library_of(patch) == library]
    for patch in patches:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(patch.module)
    assert {patch.path for patch in patches if patch.is_applied} == {
        patch.path for patch in patches
    }


def test_a_target_that_has_moved_is_named():
    def replace(_):
        """It would go wrong."""

    moved = _patch.Patch("torch.optim", "Gone.*_check", "any", replace, may_be_absent=False)
    with pytest.warns(UserWarning, match=r"find torch.optim.Gone.\*_check .*: It would go wrong"):
        moved.apply(importlib.import_module("torch.optim"))
    assert not moved.is_applied


def test_a_module_that_imports_torch_is_patched_once_it_is_whole(tmp_path, monkeypatch):
    (tmp_path / "importer.py").write_text(
        "from torch_ocl.compat._patch import patch\n"
        "patch('importer:value')(lambda value: value + 1)\n"
        "patch('importer:value')(lambda value: value * 10)\n"
        "value = 1\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(_patch, "PATCHES", [])
    module = importlib.import_module("importer")
    assert module.value == 20 and type(module.__spec__) is ModuleSpec


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Installs a package of this release, with the module `inner`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(_patch, "PATCHES", [])
    name = tmp_path.name

    def install(release):
        for folder in (name, f"{name}-{release}.dist-info"):
            (tmp_path / folder).mkdir()
        (tmp_path / name / "__init__.py").write_text(f"__version__ = '{release}'")
        (tmp_path / name / "inner.py").write_text("value = 1")
        importlib.invalidate_caches()
        return name

    return install


@pytest.mark.filterwarnings("error")
def test_a_patch_that_fails_breaks_no_import(library, capsys):
    name = library("5.0")
    _patch.patch(f"{name}.inner:value")(lambda value: value / 0)
    assert importlib.import_module(f"{name}.inner").value == 1
    assert f"could not adapt {name}.inner" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["inner:gone", "gone:value"])
@pytest.mark.parametrize("release, warnings", [("4.9", 0), ("6.0", 1)])
def test_a_librarys_target_that_has_moved_is_named(target, release, warnings, library, recwarn):
    name = library(release)
    _patch.patch(f"{name}.{target}", f"{name} 5")(abs)
    importlib.import_module(f"{name}.inner")
    assert sum("does not find" in str(each.message) for each in recwarn) == warnings


def test_the_page_is_current():
    assert (ROOT / "docs/patches.md").read_text() == page() + "\n"


def test_the_shim_and_the_compiler_load_only_when_used():
    code = """
        import sys
        for step in (int, torch_ocl.shim.enable):
            step()
            print([f"torch_ocl.{name}" in sys.modules for name in ("compat._cuda", "_compiler.scope")])
    """
    assert run_code(code) == "[False, False]\n[True, False]\n"
