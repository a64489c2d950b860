"""Triton and CUDA extensions, which libraries must not find."""

import importlib.util
import subprocess
import sys
import sysconfig

import pytest

from torch_ocl import shim

EXTENSION = """
#include <Python.h>
__attribute__((used, section("%s"))) static const char code[] = "for a GPU";
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "%s"};
PyMODINIT_FUNC PyInit_%s(void) { return PyModule_Create(&module); }
"""


def test_triton_is_not_found_and_what_has_it_already_cannot_launch(tmp_path, monkeypatch):
    (package := tmp_path / "triton/runtime").mkdir(parents=True)
    (package.parent / "__init__.py").touch()  # or an installed one would come first
    (package / "jit.py").write_text("class JITFunction:\n    def run(self): pass")
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.util.find_spec("triton") is None
    shim.disable()
    for name in [name for name in sys.modules if name.split(".")[0] == "triton"]:
        monkeypatch.delitem(sys.modules, name)  # a real one, which later tests need whole
    from triton.runtime.jit import JITFunction

    shim.enable()
    assert importlib.util.find_spec("triton") is None
    with pytest.raises(RuntimeError, match="A Triton kernel cannot run on OpenCL"):
        JITFunction.run(None)
    shim.disable()
    for name in ("triton", "triton.runtime", "triton.runtime.jit"):
        del sys.modules[name]


@pytest.mark.skipif(sys.platform != "linux", reason="it builds with cc")
def test_an_extension_with_code_for_a_gpu_does_not_import(tmp_path, monkeypatch):
    for name, section in (("for_cuda", ".nv_fatbin"), ("for_the_cpu", ".other")):
        build = ["cc", "-xc", "-", "-shared", "-fPIC", "-I", sysconfig.get_path("include")]
        code = EXTENSION % (section, name, name)
        subprocess.run([*build, "-o", tmp_path / f"{name}.so"], input=code, text=True, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.import_module("for_the_cpu").__name__ == "for_the_cpu"
    with pytest.raises(ImportError, match="The CUDA extension for_cuda cannot run on OpenCL"):
        importlib.import_module("for_cuda")


def test_none_is_built():
    from torch.utils import cpp_extension

    with pytest.raises(RuntimeError, match="A CUDA extension cannot run on OpenCL"):
        cpp_extension.load("a", ["a.cu"])
