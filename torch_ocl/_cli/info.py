"""List the devices with their features and limits, or say why there is none."""

import argparse
import ctypes
import os
import sys
import warnings
from collections.abc import Iterator

import torch

from _torch_ocl_build.system import host

from .. import _C, __version__, _ocl
from . import _recipes


def _size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count // 1024} KiB"


def describe(index: int, device: _ocl.DeviceProperties) -> str:
    features = {
        "fp16": device.has_fp16,
        "fp64": device.has_fp64,
        "sub-groups": device.has_subgroups,
    }
    rows = {
        "type": f"{device.type}, with the {device.schedule} schedule",
        "vendor": device.vendor,
        "driver": f"{device.platform} {device.driver_version}",
        "version": device.version,
        "memory": f"{_size(device.total_memory)}, {_size(device.max_buffer_size)} in one buffer",
        "compute units": device.multi_processor_count,
        "work-group": f"{device.max_work_group_size} work-items, "
        f"{_size(device.local_memory_size)} of local memory",
        "features": ", ".join(f"{name} {'yes' if has else 'no'}" for name, has in features.items()),
    }
    return "\n".join([f"ocl:{index}  {device.name}", *(f"  {k:15}{v}" for k, v in rows.items())])


def _verdict(failures: dict[str, str]) -> str:
    if not failures:
        return "skipped"
    if refusal := failures["kernels"]:
        return f"FAILED, so the device is refused: {refusal}"
    without = [f"without {test}, as {reason}" for test, reason in failures.items() if reason]
    return " ".join(["passed", ", and ".join(without)]).strip()


def print_device(index: int) -> bool:
    """Returns whether it has passed its self-test, which may run now."""
    failures = dict(_C.self_test_failures(index))  # first, as it decides the features
    print(describe(index, _ocl.get_device_properties(index)))
    print(f"  {'self-test':15}{_verdict(failures)}")
    flushed = "flushed to zero in float32 and bfloat16" if _C.flushes_denormals(index) else "kept"
    print(f"  {'denormals':15}{flushed}")
    return not failures.get("kernels")


def diagnose() -> Iterator[str]:
    """What might keep a GPU from being listed."""
    for place, library in host.registered_drivers():
        try:
            ctypes.CDLL(library)
        except OSError as error:
            yield f"{place} names a driver that does not load: {error}"
    yield from host.hints()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--retest", action="store_true", help="run the self-tests that failed again"
    )


def print_versions() -> None:
    print(f"torch-ocl {__version__}, torch {torch.__version__}, Python {sys.version.split()[0]}")
    print(f"kernel cache: {_C.cache_directory()}")
    for name, value in sorted(os.environ.items()):
        if name.startswith(("TORCH_OCL_", "OCL_ICD_", "RUSTICL_", "POCL_")):
            print(f"{name}={value}")


def run(args: argparse.Namespace) -> int:
    if args.retest:
        _C.doubt_stored_failures()
    print_versions()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # why there is no device is printed below
        count = _C.listed_device_count()
    usable = 0
    for index in range(count):
        if index == _ocl.device_count():
            print(
                "\ndevice_count() leaves out the devices below, which can still be used by index."
            )
        print(flush=True)
        try:
            if print_device(index):
                _recipes.print_rows(index)
            _C.require_trust(index)
            usable += 1
        except RuntimeError as refusal:
            print(f"\n{refusal}")
        if "Mesa Intel" in _ocl.get_device_name(index):
            print("\nThis is Mesa's driver iris, and Intel's own is better.", _C.advice_for(index))
    for reason in _C.devices_passed_over():
        print(f"\nPassed over: {reason}")
    has_gpu = any(_ocl.get_device_properties(index).type == "gpu" for index in range(count))
    if not has_gpu:
        print(f"\n{_C.why_no_device() or 'No GPU is listed, so kernels run on the CPU.'}")
    if not has_gpu or _C.gpus_not_listed():
        for finding in (*_C.gpus_not_listed(), *diagnose()):
            print(f"- {finding}")
    return 0 if usable else 1
