"""Presents the targets to the product as its devices, and collects what it launches on them."""

import os
import re
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tools.gpu_report.targets import Target

PLATFORM_NAME, NAME, VENDOR, DRIVER_VERSION, VERSION = 0x902, 0x102B, 0x102C, 0x102D, 0x102F
EXTENSIONS, PLATFORM, C_VERSION, C_FEATURES = 0x1030, 0x1031, 0x103D, 0x106F
TYPE, COMPUTE_UNITS, GROUP_SIZE, ITEM_SIZES = 0x1000, 0x1002, 0x1004, 0x1005
BUFFER_SIZE, PARAMETER_SIZE, FLOAT_CONFIG, MEMORY_SIZE = 0x1010, 0x1017, 0x101B, 0x101F
LOCAL_SIZE, AVAILABLE, COMPILER_AVAILABLE, SUB_GROUP_SIZES = 0x1023, 0x1027, 0x1028, 0x4108
GPU, IEEE_FLOATS, ROUNDED_DIVIDE = 4, 6, 1 << 7


@dataclass(frozen=True)
class Program:
    kernel: str
    source: str
    options: str
    group: int = 0
    local_arguments: int = 0  # in bytes

    @property
    def macros(self) -> dict[str, str]:
        return dict(re.findall(r"^#define (\w+) (.*)$", self.source.partition("#line")[0], re.M))


@dataclass(frozen=True)
class Command:
    """A launch, or one piece of a long one."""

    program: Program
    groups: int
    depth: int  # of a product's split of k


def _answers(target: Target, handle: int) -> dict[int, str | bytes]:
    def words(*values: int) -> bytes:
        return struct.pack(f"{len(values)}Q", *values)

    rounds_division = target.compiler != "mesa" and not re.match("tgl|rkl|adl|rpl|dg1", target.chip)
    largest_group = 256 if target.compiler == "amd" else 1024
    answers: dict[int, str | bytes] = {
        PLATFORM: words(handle),
        TYPE: words(GPU),
        AVAILABLE: struct.pack("I", 1),
        COMPILER_AVAILABLE: struct.pack("I", 1),
        COMPUTE_UNITS: struct.pack("I", target.compute_units),
        GROUP_SIZE: words(largest_group),
        ITEM_SIZES: words(1024, 1024, 1024),
        MEMORY_SIZE: words(16 << 30),
        BUFFER_SIZE: words(4 << 30),
        LOCAL_SIZE: words(64 << 10),
        PARAMETER_SIZE: words({"amd": 1024, "intel": 2048, "mesa": 4096}[target.compiler]),
        FLOAT_CONFIG: words(IEEE_FLOATS | ROUNDED_DIVIDE * rounds_division),
    }
    if target.compiler == "amd":
        return answers | {
            PLATFORM_NAME: "AMD Accelerated Parallel Processing",
            NAME: target.chip
            + (":sramecc+:xnack-" if re.match("gfx9(0[68a]|4)", target.chip) else ""),
            VENDOR: "Advanced Micro Devices, Inc.",
            VERSION: "OpenCL 2.0 ",
            C_VERSION: "OpenCL C 2.0 ",
            DRIVER_VERSION: "3649.0 (HSA1.1,LC)",
            EXTENSIONS: "cl_khr_fp16 cl_khr_fp64 cl_khr_subgroups cl_amd_device_attribute_query",
        }
    answers |= {VERSION: "OpenCL 3.0 ", C_VERSION: "OpenCL C 1.2 "}
    answers[C_FEATURES] = struct.pack("I64s", 3 << 22, b"__opencl_c_subgroups")
    if target.compiler == "mesa":
        return answers | {
            PLATFORM_NAME: "rusticl",
            NAME: f"AMD Radeon Graphics (radeonsi, {target.chip}, ACO)",
            VENDOR: "AMD",
            DRIVER_VERSION: "25.0.7" if target.is_mesa25 else "26.1.6",
            BUFFER_SIZE: words(2 << 30),
            EXTENSIONS: "cl_khr_fp16 cl_khr_subgroup_shuffle cl_khr_subgroup_shuffle_relative",
            SUB_GROUP_SIZES: words(64, 32) if target.machine.pipes == "rdna" else words(64),
        }
    extensions = "cl_khr_fp16 cl_khr_subgroups cl_intel_subgroups cl_intel_subgroups_short"
    extensions += " cl_intel_required_subgroup_size cl_khr_subgroup_shuffle"
    if target.machine.matrix_peak:
        extensions += " cl_intel_subgroup_matrix_multiply_accumulate"
    if re.match("dg2|acm|ats", target.chip):
        extensions += " cl_intel_subgroup_split_matrix_multiply_accumulate"
    is_xe2 = target.machine.lanes == 16
    return answers | {
        PLATFORM_NAME: "Intel(R) OpenCL Graphics",
        NAME: f"Intel(R) Graphics ({target.chip})",
        VENDOR: "Intel(R) Corporation",
        DRIVER_VERSION: "26.27",
        EXTENSIONS: extensions + " cl_khr_fp64" * is_xe2,
        LOCAL_SIZE: words(128 << 10 if is_xe2 else 64 << 10),
        SUB_GROUP_SIZES: words(16, 32) if is_xe2 else words(8, 16, 32),
    }


class StandIn:
    """Make it before this process first uses OpenCL. Then `ocl:N` is the Nth target."""

    def __init__(self, folder: Path, targets: list[Target]) -> None:
        self._folder = folder
        for handle, target in enumerate(targets, 1):
            (folder / str(handle)).mkdir()
            for query, answer in _answers(target, handle).items():
                data = answer.encode() + b"\0" if isinstance(answer, str) else answer
                (folder / str(handle) / str(query)).write_bytes(data)
        loader, source = folder / "loader.so", Path(__file__).with_suffix(".c")
        build = [
            "cc",
            "-shared",
            "-fPIC",
            "-w",
            f"-DDEVICES={len(targets)}",
            f'-DFOLDER="{folder}"',
        ]
        subprocess.run([*build, source, "-o", loader], check=True)
        # The user's own devices and tuning do not describe these cards.
        os.environ.pop("TORCH_OCL_DEVICES", None)
        os.environ.update(
            TORCH_OCL_LOADER=str(loader),
            TORCH_OCL_CACHE_DIR=str(folder / "cache"),
            TORCH_OCL_SCHEDULE="gpu",
            TORCH_OCL_FALLBACK="error",
        )

    def take_commands(self) -> list[Command]:
        """Those queued since the last call, without repeats."""
        log = self._folder / "launches"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        commands = []
        for number, kernel, *figures in map(str.split, dict.fromkeys(lines)):
            group, local, groups, depth = map(int, figures)
            source, options = (
                (self._folder / f"{number}.{x}").read_text() for x in ("cl", "options")
            )
            commands.append(Command(Program(kernel, source, options, group, local), groups, depth))
        return commands

    def take_launches(self) -> list[Program]:
        """The programs of those commands, each once."""
        programs = (command.program for command in self.take_commands())
        return list({program.source: program for program in programs}.values())
