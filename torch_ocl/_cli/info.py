"""List the devices with their features and limits, or say why there is none."""

import argparse
import ctypes
import os
import sys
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


def diagnose() -> Iterator[str]:
    """What might keep a GPU from being listed."""
    for place, library in host.registered_drivers():
        try:
            ctypes.CDLL(library)
        except OSError as error:
            yield f"{place} names a driver that does not load: {error}"
    yield from host.hints()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has none."""


def print_versions() -> None:
    print(f"torch-ocl {__version__}, torch {torch.__version__}, Python {sys.version.split()[0]}")
    print(f"kernel cache: {_C.cache_directory()}")
    for name, value in sorted(os.environ.items()):
        if name.startswith(("TORCH_OCL_", "OCL_ICD_", "RUSTICL_", "POCL_")):
            print(f"{name}={value}")


def run(args: argparse.Namespace) -> int:
    print_versions()
    devices = [_ocl.get_device_properties(index) for index in range(_C.listed_device_count())]
    for index, device in enumerate(devices):
        if index == _ocl.device_count():
            print(
                "\ndevice_count() leaves out the devices below, which can still be used by index."
            )
        print(f"\n{describe(index, device)}")
        _recipes.print_rows(index)
    for reason in _C.devices_passed_over():
        print(f"\nPassed over: {reason}")
    if not any(device.type == "gpu" for device in devices):
        print(f"\n{_C.why_no_device() or 'No GPU is listed, so kernels run on the CPU.'}")
        for finding in diagnose():
            print(f"- {finding}")
    return 0 if devices else 1
