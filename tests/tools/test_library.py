"""Which build is picked, for a torch that is only a version and two headers."""

import pytest

from _torch_ocl_build import declarations, library
from torch_ocl import _C


@pytest.fixture
def install(tmp_path, monkeypatch):
    for module in (declarations, library):
        monkeypatch.setattr(module, "torch_folder", lambda: tmp_path / "torch")
    monkeypatch.setattr(library, "IN_WHEEL", tmp_path / "builds")
    for name in ("TORCH_OCL_LIBRARY", "TORCH_OCL_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "torch/include").mkdir(parents=True)

    def install(version, commit="abc", read="int a;", unread=""):
        (tmp_path / "torch/version.py").write_text(
            f"__version__ = {version!r}; git_version = {commit!r}"
        )
        (tmp_path / "torch/include/unread.h").write_text(unread)
        header = tmp_path / "torch/include/read.h"
        header.write_text(read) if read else header.unlink()

    return install


@pytest.fixture
def wheel(install):
    for release in ("8.0.0", "8.1.0"):
        install(f"{release}+cpu")
        (folder := library.IN_WHEEL / release).mkdir(parents=True)
        (folder / library.BINDINGS).touch()
        (folder / library.STAMP).write_text(library.identity("_C.other") + library.identity())
        library.share(folder, ["read.h"])
    return library.IN_WHEEL


@pytest.mark.parametrize("version", ["8.0.0+cpu", "8.0.0", "8.1.0+cu130", "8.1.0+rocm7.2"])
def test_a_build_serves_its_releases_variants(install, wheel, version):
    install(version, unread="#define USE_CUDA")
    assert library.find() == wheel / version[:5]


@pytest.mark.parametrize(
    "torch",
    [
        {"version": "8.0.1+cpu"},
        {"version": "8.0.0a0+gitabc"},
        {"version": "8.0.0+cpu", "commit": "Unknown"},
        {"version": "8.0.0+rocm7.2", "read": "long a;"},
        {"version": "8.0.0", "read": None},
    ],
    ids=["release", "from_source", "commit", "changed_header", "missing_header"],
)
def test_a_build_that_may_not_match_is_passed_over(install, wheel, torch):
    install(**torch)
    assert library.find() is None


def test_a_build_needs_this_pythons_bindings_and_a_whole_record(install, wheel):
    (wheel / "8.1.0" / library.BINDINGS).rename(wheel / "8.1.0/_C.cpython-399.so")
    assert library.find() is None
    install("8.0.0+cpu")
    (wheel / "8.0.0" / library.STAMP).write_text(library.identity()[:-9])
    assert library.find() is None


def test_only_a_wheels_build_serves_other_variants(install, wheel):
    (wheel / "8.1.0" / library.STAMP).write_text(library.identity())
    install("8.1.0+cu130")
    assert library.find() is None


@pytest.mark.parametrize("settings", ["", "XDG_CACHE_HOME", "XDG_CACHE_HOME TORCH_OCL_CACHE_DIR"])
def test_builds_and_kernels_share_one_cache(install, settings, monkeypatch):
    install("8.0.0")
    for name in settings.split():
        monkeypatch.setenv(name, f" ~/{name} ")
    assert str(library.cached_folder().parent) == _C.cache_directory()


def test_a_build_in_the_default_cache_serves_another(install, tmp_path, monkeypatch):
    install("8.0.0")
    (built := library.cached_folder()).mkdir(0o700, parents=True)
    (built / library.BINDINGS).touch()
    (built / library.STAMP).write_text(library.identity())
    monkeypatch.setenv("TORCH_OCL_CACHE_DIR", str(tmp_path / "elsewhere"))
    assert library.cached_folder().is_relative_to(tmp_path / "elsewhere")
    assert library.find() == built
    built.chmod(0o777)
    assert library.find() is None
