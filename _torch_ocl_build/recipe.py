"""Builds the native libraries with ninja, for a checkout, a wheel or the cache alike."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zlib
from pathlib import Path

from . import codegen, toolchain
from .codegen.schemas import TORCH
from .library import BINDINGS, SOURCES, STAMP, identity
from .system import host

CORE = host.CORE  # needs only libtorch
COUNTER = "count_devices" + host.PROGRAM_SUFFIX  # needs only libc10, so that it starts at once
TESTER = "try_recipe" + host.PROGRAM_SUFFIX  # tries the matrix units through the core
_BYTES_PER_JOB = 2 << 30


def _compile_flags() -> list[str]:
    flags = ["-std=c++20", "-O2", "-fPIC", "-Wall", "-Wno-sign-compare"]
    flags.append("-DAT_PER_OPERATOR_HEADERS")
    # Ninja does not follow torch's headers, so another torch must change the command.
    flags.append(f"-DOCL_BUILT_FOR={zlib.crc32(identity().encode())}")
    flags += [f"-I{SOURCES / 'backend'}", "-I.", "-iquote", str(SOURCES)]
    flags += ["-isystem", str(TORCH / "include")]
    flags += ["-isystem", str(TORCH / "include/torch/csrc/api/include")]
    flags += ["-isystem", str(TORCH / "include/kineto")]
    if "DimnameList" in (TORCH / "include/ATen/TensorMeta.h").read_text():
        flags.append("-DOCL_NAMED_TENSORS")
    return flags + shlex.split(os.environ.get("CXXFLAGS", ""))


def _escaped(path: Path) -> str:
    return str(path).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


def _ninja_file(generated: list[Path]) -> str:
    backend = SOURCES / "backend"
    link = [f"-L{TORCH / 'lib'}", "-lc10", "-ltorch_cpu"]
    link += shlex.split(os.environ.get("LDFLAGS", ""))
    lines = [
        f"cxx = {toolchain.compiler()}",
        f"flags = {shlex.join(_compile_flags())}",
        "rule compile",
        "  command = $cxx $flags $extra -MMD -MF $out.d -c $in -o $out",
        "  depfile = $out.d",
        "  deps = gcc",
        "  description = compiling $out",
        "rule link",
        f"  command = $cxx -shared $in -o $out $extra {shlex.join(link)}",
        "  description = linking $out",
        "rule program",
        f"  command = $cxx $in -o $out $extra -Wl,--as-needed -ldl {shlex.join(link)}",
        "  description = linking $out",
        f"build precompiled.h.gch: compile {_escaped(backend / 'precompiled.h')}",
        "  extra = -x c++-header",
    ]
    core: list[str] = []
    bindings: list[str] = []
    runtime = "device discovery disk_cache opencl os_posix probe properties settings"
    programs = {COUNTER: [f"objects/runtime/{name}.o" for name in runtime.split()], TESTER: [CORE]}
    # Even an empty file takes seconds after PyTorch's headers, so a family's functions are compiled
    # together with their registrations.
    partners = {path: backend / "ops" / path.name.removeprefix("register_") for path in generated}
    own = set(backend.rglob("*.cpp")) - {*partners.values(), *backend.glob("runtime/os_windows*")}
    for source in generated + sorted(own):
        folder = source.parent.name
        target = f"objects/{folder}/{source.stem}.o"
        after, extra = "", ""
        if folder == "python":
            extra = "-fvisibility=hidden -isystem " + shlex.quote(sysconfig.get_path("include"))
        elif folder != "runtime" and source.stem not in ("kernel_sources", COUNTER):
            after, extra = " | precompiled.h.gch", "-include precompiled.h"
            extra += " -O1" * (folder == "generated")  # a third faster to build, and only glue
            if source in partners and partners[source].exists():
                extra += " -include " + shlex.quote(str(partners[source])).replace("$", "$$")
        lines += [f"build {target}: compile {_escaped(source)}{after}", f"  extra = {extra}"]
        if folder == "programs":
            programs[source.stem].insert(0, target)
        else:
            (bindings if folder == "python" else core).append(target)
    return "\n".join(
        [
            *lines,
            f"build {CORE}: link {' '.join(core)}",
            # With --no-undefined, a function that differs from its declaration fails by name.
            f"  extra = -Wl,--no-undefined -Wl,-soname,{CORE} -Wl,-Bsymbolic-functions -ldl",
            f"build {COUNTER}: program {' '.join(programs[COUNTER])}",
            f"build {TESTER}: program {' '.join(programs[TESTER])}",
            "  extra = -Wl,-rpath,'$$ORIGIN' -Wl,--allow-shlib-undefined",
            f"build {BINDINGS}: link {' '.join(bindings)} {CORE}",
            "  extra = -Wl,-rpath,'$$ORIGIN' -ltorch_python",
            "",
        ]
    )


def _jobs() -> str:
    cores, memory = host.cores_and_memory()
    return os.environ.get("MAX_JOBS") or str(max(1, min(cores, memory // _BYTES_PER_JOB)))


def build(target: Path, work: Path) -> None:
    """Leaves both libraries, and the programs that they start, in `target`."""
    toolchain.check()
    generated = codegen.generate(SOURCES, work / "generated")
    codegen.write_if_changed(work / "build.ninja", _ninja_file(generated))
    # For a compiler that cannot use the precompiled header beside it.
    header = f'#include "{SOURCES}/backend/precompiled.h"\n'
    codegen.write_if_changed(work / "precompiled.h", header)
    command = [toolchain.ninja(), "-C", str(work), "-j", _jobs()]
    # Progress goes to stderr, as the output of the program that imports us may be data.
    if subprocess.run(command, stdout=sys.__stderr__, check=False).returncode:
        raise toolchain.BuildError("torch-ocl did not build: see the compiler's message above")
    target.mkdir(parents=True, exist_ok=True)
    (target / STAMP).unlink(missing_ok=True)
    for name in (CORE, BINDINGS, COUNTER, TESTER):
        # Replaced, not overwritten, as a running process may have it mapped.
        Path(shutil.copy2(work / name, target / f"{name}.new")).replace(target / name)
    (target / STAMP).write_text(identity())
