"""What the build says when a tool or a header is missing."""

import pytest

from _torch_ocl_build import codegen, native, toolchain


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.setattr(codegen, "generate", lambda root, target: [])

    def refusal(pythons=None):
        with pytest.raises(toolchain.BuildError) as raised:
            native.build(tmp_path / "target", tmp_path / "wörk folder", pythons)
        return " ".join(str(raised.value).split())

    return refusal


def test_a_missing_compiler(refusal, monkeypatch):
    monkeypatch.setenv("CXX", "absent++ -m64")
    assert "a C++20 compiler as 'absent++ -m64' (g++ on Debian" in refusal()


def test_all_missing_headers_are_named(refusal, tmp_path, monkeypatch):
    (tmp_path / "CL").mkdir()
    (tmp_path / "CL/cl.h").write_text("#error absent\n")
    monkeypatch.setenv("CXXFLAGS", f"-I{tmp_path}")
    message = refusal({"_C.so": str(tmp_path)})
    assert "needs CL/cl.h (opencl-c-headers on Debian" in message
    assert "needs Python.h (python3-dev on Debian" in message
    assert "C++20" not in message
