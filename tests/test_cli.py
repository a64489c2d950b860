import json
import re
import sys

import pytest
import torch
from expecttest import assert_expected_inline
from helpers import ROOT, python

from _torch_ocl_build import declarations
from torch_ocl import __main__, _coverage
from torch_ocl._cli import info


@pytest.fixture
def coverage(monkeypatch, capsys):
    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["torch_ocl", "coverage", *arguments])
        assert __main__.main() == status
        return "".join(capsys.readouterr())

    return run


def test_lists_every_overload_that_needs_a_backend(coverage):
    header = declarations.torch_folder() / "include/ATen/RegistrationDeclarations.h"
    needed = header.read_text().count('"dispatch": "True", "default": "False"')
    report = json.loads(coverage("--json"))
    assert len(report["operators"]) == sum(report["summary"].values()) == needed
    status = {entry["name"]: entry["status"] for entry in report["operators"]}
    examples = [
        "mm.out",
        "rsub.Tensor",
        "_test_optional_floatlist",
        "_scaled_dot_product_efficient_attention",
        "cudnn_convolution",
    ]
    assert [status[name] for name in examples] == list(_coverage.STATUSES)
    assert all(e["reason"] for e in report["operators"] if e["status"] == "not applicable")


def test_formats_and_filters(coverage):
    assert_expected_inline(
        coverage("aten::addmm"),
        """\
status       operator
composed     aten::addmm.dtype(Tensor self, Tensor mat1, Tensor mat2, ScalarType out_dtype, *, Scalar beta=1, Scalar alpha=1) -> Tensor  # needs Python
composed     aten::addmm.dtype_out(Tensor self, Tensor mat1, Tensor mat2, ScalarType out_dtype, *, Scalar beta=1, Scalar alpha=1, Tensor(a!) out) -> Tensor(a!)  # needs Python
kernel       aten::addmm.out(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1, Tensor(a!) out) -> Tensor(a!)
composed     aten::_addmm_activation.out(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1, bool use_gelu=False, Tensor(a!) out) -> Tensor(a!)
kernel       aten::sparse_sampled_addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor  # only for sparse tensors, and needs Python
kernel       aten::sparse_sampled_addmm.out(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1, Tensor(a!) out) -> Tensor(a!)  # only for sparse tensors, and needs Python
unavailable  aten::_sparse_semi_structured_addmm(Tensor input, Tensor mat1, Tensor mat1_meta, Tensor mat2, *, Scalar alpha=1, Scalar beta=1, ScalarType? out_dtype=None) -> Tensor  # no OpenCL kernel, and no CPU kernel to fall back to
composed     aten::sspaddmm.out(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1, Tensor(a!) out) -> Tensor(a!)  # needs Python

8 overloads: 3 kernel, 4 composed, 0 CPU fallback, 1 unavailable, 0 not applicable
""",
    )
    assert_expected_inline(
        coverage("_test_optional_f", "--missing", "--markdown"),
        """\
2 overloads: 0 kernel, 0 composed, 2 CPU fallback, 0 unavailable, 0 not applicable

| Operator | Status | Reason |
| --- | --- | --- |
| `aten::_test_optional_filled_intlist(Tensor values, int[2]? addends) -> Tensor` | CPU fallback |  |
| `aten::_test_optional_floatlist(Tensor values, float[]? addends) -> Tensor` | CPU fallback |  |
""",
    )
    assert_expected_inline(
        coverage("--summary", "miopen_rnn"),
        """\
2 overloads: 0 kernel, 0 composed, 0 CPU fallback, 0 unavailable, 2 not applicable
""",
    )
    assert_expected_inline(
        coverage("conv2d.padding", status=1),
        """\
No operator has 'conv2d.padding' in its name among those that need a backend; --all lists the others too.
""",
    )
    assert "1 composed" in coverage("conv2d.padding", "--all")


def test_reads_the_live_dispatcher(coverage):
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_test_optional_floatlist", torch.add, "PrivateUse1")
        assert "1 composed" in coverage("_test_optional_floatlist")
    assert "1 CPU fallback" in coverage("_test_optional_floatlist")


def test_ranks_a_scripts_fallbacks_even_if_it_fails(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import signal, sys, torch\n"
        "assert signal.getsignal(signal.SIGPIPE) == signal.SIG_IGN\n"
        "torch.ops.aten._test_optional_intlist(torch.ones(1).int().to('ocl'), [1])\n"
        "large = torch.ones(1 << 24).to('ocl')\n"
        "for _ in range(3): torch.ops.aten._test_optional_floatlist(large, None)\n"
        "print(__name__, sys.argv[1:])\n"
        "sys.exit(3)\n"
    )
    report = python("-m", "torch_ocl", "coverage", script, "--json", "x", status=3).stdout
    assert_expected_inline(
        re.sub(r"\d+\.\d{3}", "TIME", report),
        """\
__main__ ['--json', 'x']
CPU fallback                    calls  seconds
aten::_test_optional_floatlist  3      TIME
aten::_test_optional_intlist    1      TIME
""",
    )


def test_info_lists_devices():
    assert f"ocl:0  {torch.ocl.get_device_name()}" in python("-m", "torch_ocl", "info").stdout
    device = torch.ocl.DeviceProperties(
        "Card",
        "Maker",
        "gpu",
        "Platform",
        "OpenCL 3.0",
        "1.2",
        2**34,
        2**32,
        2**16,
        32,
        1024,
        True,
        False,
        True,
        "gpu",
    )
    assert_expected_inline(
        info.describe(1, device),
        """\
ocl:1  Card
  type           gpu, with the gpu schedule
  vendor         Maker
  driver         Platform 1.2
  version        OpenCL 3.0
  memory         16.0 GiB, 4.0 GiB in one buffer
  compute units  32
  work-group     1024 work-items, 64 KiB of local memory
  features       fp16 yes, fp64 no, sub-groups yes""",
    )


def test_info_diagnoses_a_missing_driver(tmp_path, monkeypatch):
    done = python(
        "-m", "torch_ocl", "info", status=1, OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES=None
    )
    assert "no OpenCL driver is installed" in done.stdout
    assert "holds no .icd file" in done.stdout
    (tmp_path / "gone.icd").write_text("libgone.so\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    findings = "\n".join(info.diagnose()).replace(str(tmp_path), "")
    assert_expected_inline(
        findings,
        """\
/gone.icd names a driver that does not load: libgone.so: cannot open shared object file: No such file or directory""",
    )


def test_info_knows_drivers_that_no_folder_lists(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_FILENAMES", "libown.so")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    [finding] = info.diagnose()
    assert finding.startswith("The only driver is libown.so")
    (tmp_path / "one.icd").write_text("libgone.so\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "one.icd"))
    [finding] = info.diagnose()
    assert "one.icd names a driver that does not load" in finding


def test_the_page_of_operators_is_current(coverage):
    page = (ROOT / "docs/operators.md").read_text()
    assert page == coverage("--format", "page"), "run: coverage --format page > docs/operators.md"


def test_coverage_of_a_script_for_cuda_and_of_one_for_the_cpu(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import sys, torch\nprint(torch.ones(1, device=sys.argv[1]).device)")
    command = "-m", "torch_ocl", "coverage", script
    assert python(*command, "cuda").stdout == "cuda:0\nNo operator fell back to the CPU.\n"
    done = python(*command, "cpu", status=1)
    assert done.stdout == "cpu\n" and "did not use the device" in done.stderr
