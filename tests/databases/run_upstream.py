"""Runs one of PyTorch's own test files on the device: run_upstream.py FILE OUTCOMES [PATTERN].

The files are release 2.8's. Tests that were written for CUDA run too, and OpInfo's do not. OUTCOMES
gets each test's traceback, or null if it passed, and the tests that took the CPU fallback, as JSON.
A test that is skipped, or that fails on the CPU too, is left out. The CPU has too little of
flex_attention for that, and those files give a sample of their tests.
"""

import json
import re
import sys
import types
import unittest
import zlib
from collections import defaultdict
from pathlib import Path

import torch
from torch.testing._internal import common_device_type as devices

USUAL_DTYPES = re.compile(r"(_(float32|float16|int64))*")
# Their finite differences keep a CPU driver busy for many minutes.
LEFT_OUT = re.compile(
    r"gradgrad_nn_Transformer_float64"
    r"|(as_sparse_gradcheck|constructor_autograd|gradcheck_mm|gradcheck_to_dense)_Sparse.*"
)
EDITS = [
    (r"\.cuda\(\)", ".to(TESTED)"),
    (r"""(\bdevice ?= ?|\b(?:to|device)\()["']cuda(?::0)?["']""", r"\1TESTED"),
    (r"torch\.cuda\.synchronize\(", "torch.get_device_module(TESTED).synchronize("),
    # PyTorch names one of its own algorithms only for the CPU and CUDA.
    (
        r"\(backend_actual, backend_expected\)",
        "(backend_actual, torch._C._ConvBackend.Overrideable"
        " if x.is_ocl and 'Slow' in str(backend_expected) else backend_expected)",
    ),
    # Helpers that have been renamed since.
    (r"\bbf32_on_and_off\b", "reduced_f32_on_and_off"),
    (r"\bbinary_ufuncs_and_refs\b", "binary_ufuncs"),
]
FLEX_EDITS = [
    (r"TEST_ON_CUDA = \([\s\S]*?\n\)", "TEST_ON_CUDA = True"),
    (r"    flex_attention_supported_platform as supported_platform,\n", ""),
    (r"@supported_platform|@large_tensor_test_class.*", ""),
    (r'"cuda" in item', '"ocl" in item'),
    (r'(device_configs)\["cuda"\] =', r'\1["cuda"] = \1["ocl"] ='),
    (r"test_device\[0\]", "TESTED"),
    (r"torch\.cuda\.(\w*memory\w*|empty_cache)", r"torch.ocl.\1"),
]
FLEX_SHARE = 8  # one test in so many


def make_classes_for_us():
    """Each generic class gets a copy for ocl and one for the CPU, with CUDA's choice of dtypes."""

    def bases(except_for=None, only_for=None, *_):
        wanted = only_for is None or "cuda" in only_for
        return [devices.PrivateUse1TestBase, devices.CPUTestBase] if wanted else []

    def dtypes(_, test):
        listed = getattr(test, "dtypes", {})
        return listed.get("cuda", listed.get("all"))

    devices.PrivateUse1TestBase.setUpClass()
    devices.get_desired_device_type_test_bases = bases
    devices.DeviceTypeTestBase._get_dtypes = classmethod(dtypes)
    devices.onlyCUDA = devices.onlyCUDAAndPRIVATEUSE1 = lambda test: test
    devices.ops._parametrize_test = lambda *_: ()
    devices._has_sufficient_memory = lambda *_: False  # leaves out the tests of many gigabytes


def is_flex(path):
    return "test_flex" in str(path)


def imported(path):
    source = path.read_text()
    for pattern, replacement in EDITS + FLEX_EDITS * is_flex(path):
        source = re.sub(pattern, replacement, source)
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    module.__file__, module.TESTED = str(path), "ocl"
    sys.path.insert(0, str(path.parent))
    exec(compile(source, path, "exec"), module.__dict__)
    return module


def sampled(suite):
    """Each test in the usual dtypes, or else in its first."""
    dtypes = defaultdict(list)
    for name in unittest.defaultTestLoader.getTestCaseNames(suite):
        stem, found, dtype = name.rpartition("_ocl")
        if found:
            dtypes[stem].append(dtype)
    for stem, listed in dtypes.items():
        for dtype in [*filter(USUAL_DTYPES.fullmatch, listed)] or listed[:1]:
            yield stem, dtype


def run(module, suite, stem, dtype, device):
    module.TESTED = device
    case = getattr(module, suite + device.upper())(f"{stem}_{device}{dtype}")
    case.addCleanup(torch.ocl.synchronize)  # which raises what its kernels found
    torch.ocl.empty_cache()
    return unittest.TestSuite([case]).run(unittest.TestResult())


def main(path, outcomes_path, pattern=""):
    make_classes_for_us()
    module, outcomes, fell_back = imported(Path(path)), {}, {}
    for suite in [name.removesuffix("OCL") for name in vars(module) if name.endswith("OCL")]:
        for stem, dtype in sampled(getattr(module, f"{suite}OCL")):
            name = f"{stem.removeprefix('test_')}{dtype}"
            if LEFT_OUT.fullmatch(name) or not re.search(pattern, name):
                continue
            if is_flex(path) and not pattern and zlib.crc32(name.encode()) % FLEX_SHARE:
                continue
            print(name, flush=True)  # so that a crash shows its test
            torch.ocl.reset_fallback_counts()
            result = run(module, suite, stem, dtype, "ocl")
            if result.skipped or result.expectedFailures:
                continue
            traces = [trace for _, trace in result.errors + result.failures]
            if not traces:
                outcomes.setdefault(name, None)
                if operators := torch.ocl.fallback_counts():
                    fell_back[name] = sorted(operators)
            elif is_flex(path) or run(module, suite, stem, dtype, "cpu").wasSuccessful():
                outcomes[name] = traces[0]
    Path(outcomes_path).write_text(json.dumps({"traces": outcomes, "fell_back": fell_back}))


if __name__ == "__main__":
    main(*sys.argv[1:])
