"""Which build is picked, for a torch that is only a version and two headers."""

import pytest

from _torch_ocl_build import declarations, library, prebuilt


@pytest.fixture
def install(tmp_path, monkeypatch):
    for module in (declarations, prebuilt):
        monkeypatch.setattr(module, "torch_folder", lambda: tmp_path / "torch")
    monkeypatch.setattr(prebuilt, "FOLDER", tmp_path / "builds")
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
        (folder := prebuilt.FOLDER / release).mkdir(parents=True)
        (folder / library.BINDINGS).touch()
        prebuilt.record(folder, ["read.h"])
    return prebuilt.FOLDER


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
    (wheel / "8.0.0/serves.json").write_text("{")
    assert library.find() is None


@pytest.mark.parametrize("setting", ["TORCH_OCL_CACHE_DIR", "XDG_CACHE_HOME"])
def test_a_build_in_the_default_cache_serves_another(install, setting, tmp_path, monkeypatch):
    install("8.0.0")
    (built := library.cached_folder()).mkdir(0o700, parents=True)
    (built / library.BINDINGS).touch()
    (built / library.STAMP).write_text(library.identity())
    monkeypatch.setenv(setting, str(tmp_path / "elsewhere"))
    assert library.cached_folder().is_relative_to(tmp_path / "elsewhere")
    assert library.find() == built
    built.chmod(0o777)
    assert library.find() is None
