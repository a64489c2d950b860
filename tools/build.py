"""Builds the native libraries with ninja. `python -m tools.build` builds them in place."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import ninja

from . import codegen
from .codegen.schemas import TORCH

ROOT = Path(__file__).resolve().parents[1]
CORE = "libtorch_ocl.so"  # needs only libtorch
COUNTER = "count_devices"  # needs only libc10, so that it starts at once
BINDINGS = "_C" + sysconfig.get_config_var("EXT_SUFFIX")


def _compile_flags() -> list[str]:
    flags = [
        "-std=c++20",
        "-O2",
        "-fPIC",
        "-Wall",
        "-Wno-sign-compare",
        "-DAT_PER_OPERATOR_HEADERS",
    ]
    flags += [f"-I{ROOT / 'backend'}", "-I.", "-isystem", str(TORCH / "include")]
    flags += ["-isystem", str(TORCH / "include/torch/csrc/api/include")]
    flags += ["-isystem", str(TORCH / "include/kineto")]
    if "DimnameList" in (TORCH / "include/ATen/TensorMeta.h").read_text():
        flags.append("-DOCL_NAMED_TENSORS")
    return flags + shlex.split(os.environ.get("CXXFLAGS", ""))


def _escaped(path: Path) -> str:
    return str(path).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


def _ninja_file(generated: list[Path]) -> str:
    backend = ROOT / "backend"
    link = [
        f"-L{TORCH / 'lib'}",
        "-lc10",
        "-ltorch_cpu",
        *shlex.split(os.environ.get("LDFLAGS", "")),
    ]
    lines = [
        f"cxx = {os.environ.get('CXX', 'c++')}",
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
        f"  command = $cxx $in -o $out -Wl,--as-needed -ldl {shlex.join(link)}",
        "  description = linking $out",
        f"build precompiled.h.gch: compile {_escaped(backend / 'precompiled.h')}",
        "  extra = -x c++-header",
    ]
    core: list[str] = []
    bindings: list[str] = []
    counter = [
        f"objects/runtime/{name}.o"
        for name in ("device", "disk_cache", "opencl", "probe", "settings")
    ]
    # Even an empty file takes seconds after PyTorch's headers, so a family's functions are compiled
    # together with their registrations.
    partners = {path: backend / "ops" / path.name.removeprefix("register_") for path in generated}
    for source in generated + sorted(set(backend.rglob("*.cpp")) - set(partners.values())):
        folder = source.parent.name
        target = f"objects/{folder}/{source.stem}.o"
        after, extra = "", ""
        if folder == "python":
            extra = "-fvisibility=hidden -isystem " + shlex.quote(sysconfig.get_path("include"))
        elif folder not in ("runtime", "programs") and source.stem != "kernel_sources":
            after, extra = " | precompiled.h.gch", "-include precompiled.h"
            extra += " -O1" * (folder == "generated")  # a third faster to build, and only glue
            if source in partners and partners[source].exists():
                extra += " -include " + shlex.quote(str(partners[source])).replace("$", "$$")
        lines += [f"build {target}: compile {_escaped(source)}{after}", f"  extra = {extra}"]
        {"python": bindings, "programs": counter}.get(folder, core).append(target)
    return "\n".join(
        [
            *lines,
            f"build {CORE}: link {' '.join(core)}",
            # With --no-undefined, a function that differs from its declaration fails by name.
            f"  extra = -Wl,--no-undefined -Wl,-soname,{CORE} -Wl,-Bsymbolic-functions -ldl",
            f"build {COUNTER}: program {' '.join(counter)}",
            f"build {BINDINGS}: link {' '.join(bindings)} {CORE}",
            "  extra = -Wl,-rpath,'$$ORIGIN' -ltorch_python",
            "",
        ]
    )


def build(target: Path, work: Path = ROOT / "build/native") -> None:
    """Leaves both libraries, and the program that counts devices, in `target`."""
    generated = codegen.generate(ROOT, work / "generated")
    codegen.write_if_changed(work / "build.ninja", _ninja_file(generated))
    # For a compiler that cannot use the precompiled header beside it.
    codegen.write_if_changed(work / "precompiled.h", f'#include "{ROOT}/backend/precompiled.h"\n')
    jobs = os.environ.get("MAX_JOBS", str(os.cpu_count()))
    program = shutil.which("ninja", path=ninja.BIN_DIR) or "ninja"
    if subprocess.run([program, "-C", str(work), "-j", jobs], check=False).returncode:
        sys.exit("torch-ocl did not build: see the compiler's message above")
    target.mkdir(parents=True, exist_ok=True)
    for name in (CORE, BINDINGS, COUNTER):
        # Replaced, not overwritten, as a running process may have it mapped.
        Path(shutil.copy2(work / name, target / f"{name}.new")).replace(target / name)


if __name__ == "__main__":
    build(ROOT / "torch_ocl")
