"""Runs the GPUs' own compilers, and remembers what they made."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from tools.gpu_report.targets import Target
from tools.stand_ins import Program

# Where `make gpu-report` puts them.
AMD_LIBRARIES = Path(sys.prefix, "rocm/lib/amdgcn/bitcode")
OCLOC = Path(sys.prefix, "ocloc")
MESA25, MESA26 = Path(sys.prefix, "mesa"), Path(sys.prefix, "radeon")
LIBRARIES = "usr/lib/x86_64-linux-gnu"  # in each of those


class CompileError(RuntimeError):
    pass


@dataclass(frozen=True)
class Compiled:
    registers: int
    spilled: int  # bytes for each work-item (AMD) or thread (Intel), private arrays included
    local_memory: int
    waves: int  # on one SIMD unit or execution unit, as the registers allow
    wave_size: int
    assembly: str


def _number(pattern: str, text: str) -> int:
    found = re.findall(pattern + r"\s*(\d+)", text)
    if not found:
        raise CompileError(f"the compiler's output has no '{pattern}'")
    return int(found[-1])


def read_amd(text: str) -> Compiled:
    keys = ("(?:Total)?NumVgprs", "ScratchSize", "LDSByteSize", "Occupancy")
    registers, spilled, local, waves = (_number(f"; {key}:", text) for key in keys)
    # LLVM keeps the slot of a scalar register that it then loads from the arguments again.
    spilled *= bool(re.search(r"^\s+(scratch_|buffer_(load|store)|flat_|s_swappc)", text, re.M))
    return Compiled(registers, spilled, local, waves, _number("wavefront_size:", text), text)


def read_mesa(output: str) -> Compiled:
    """Mesa may compile a kernel twice. The second is for launches without a global offset."""
    text = output.rpartition("SHADER KEY")[2]
    registers, local, waves = (_number(f"\n{key}:", text) for key in ("VGPRS", "LDS", "Max Waves"))
    spilled = max(map(int, re.findall(r"\nScratch: (\d+)", output)))
    size = (
        32 if re.search(r"\bs_\w+_b32 exec_lo|saveexec_b32|v_dual_|v_cmp\w+ vcc_lo", text) else 64
    )
    if size == 32:  # Mesa counts waves of 64 whatever it compiled
        waves = min(2 * waves, 16)
    return Compiled(registers, -(-spilled // size), local, waves, size, text)


def _without_symbol_table(description: str) -> str:
    """Intel's binaries may describe a second kernel, which is never launched."""
    return re.sub(r"- name: +Intel_Symbol_Table.*?(?=\n  - name|\n\w)", "", description, flags=re.S)


def read_intel(description: str, optimized: str, assembly: str) -> Compiled:
    text = _without_symbol_table(description)

    def total(pattern: str) -> int:
        return sum(map(int, re.findall(pattern + r"\s*(\d+)", text)))

    registers = _number("grf_count:", text)
    spilled = total(r"usage:\s*(?:spill_fill|single)_space\s*size:")
    # The private size also counts arrays that the optimizer went on to keep in registers.
    spilled += total(r"usage:\s*private_space\s*size:") * (" = alloca " in optimized)
    local, size = total("slm_size:"), _number("simd_size:", text)
    return Compiled(registers, spilled, local, 1024 // registers, size, assembly)


def _run(command: list[str], folder: Path, **settings: str) -> str:
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise CompileError(done.stdout or f"{command[0]} ended with status {done.returncode}")
    return done.stdout


@dataclass(frozen=True)
class Compilers:
    clang: str
    amd_libraries: Path
    cache: Path

    def _files(self, target: Target) -> list[Path]:
        """What must be installed. The first is the compiler."""
        if target.compiler == "amd":
            return [Path(shutil.which(self.clang) or self.clang), self.amd_libraries]
        if target.compiler == "mesa":
            root = MESA25 if target.is_mesa25 else MESA26
            shim = root / LIBRARIES / "libamdgpu_noop_drm_shim.so"
            return [shim.with_name("libRusticlOpenCL.so.1"), root / "run", shim]
        unpacked = max(OCLOC.glob("usr/bin/ocloc*"), default=None)
        return [unpacked or Path(shutil.which("ocloc") or "ocloc")]

    def missing(self, target: Target) -> list[Path]:
        return [path for path in self._files(target) if not path.exists()]

    def compile(self, target: Target, program: Program) -> Compiled:
        tools = [(path, path.stat().st_mtime) for path in self._files(target)]
        key = repr(
            (Path(__file__).read_text(), tools, target.chip, program.options, program.source)
        )
        saved = self.cache / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
        if not saved.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.cache.resolve()) as name:
                folder = Path(name)
                (folder / "kernel.cl").write_text(program.source)
                build = {"amd": self._amd, "intel": self._intel, "mesa": self._mesa}
                compiled = build[target.compiler](target, program.options, folder)
                (folder / "result").write_text(json.dumps(asdict(compiled)))
                (folder / "result").replace(saved)
        return Compiled(**json.loads(saved.read_text()))

    def _amd(self, target: Target, options: str, folder: Path) -> Compiled:
        clang, libraries = (path.absolute() for path in self._files(target))
        command = [str(clang), "-target", "amdgcn-amd-amdhsa", f"-mcpu={target.chip}", "-O3"]
        command += [*options.split(), "-cl-uniform-work-group-size", "-fno-crash-diagnostics"]
        _run([*command, f"--rocm-device-lib-path={libraries}", "-S", "kernel.cl"], folder)
        return read_amd((folder / "kernel.s").read_text())

    def _intel(self, target: Target, options: str, folder: Path) -> Compiled:
        [ocloc] = self._files(target)
        command = [str(OCLOC / "run")] * ocloc.is_relative_to(OCLOC) + [str(ocloc), "compile"]
        command += ["-device", target.chip, "-file", "kernel.cl", "--format", "zebin"]
        command += ["-options", options, "-output", "kernel", "-output_no_suffix"]
        _run(command, folder, IGC_ShaderDumpEnable="1", IGC_DumpToCustomDir=str(folder))

        def last(pattern: str) -> str:
            """The compiler may try again, at another width or with other settings."""
            paths = sorted(folder.glob(pattern), key=lambda path: -path.stat().st_mtime_ns)
            texts = (path.read_text(errors="replace") for path in paths)
            return next(text for text in texts if not text.startswith("//.kernel Intel_Symbol"))

        binary = last("kernel.bin" if (folder / "kernel.bin").exists() else "kernel")
        size = _number("simd_size:", _without_symbol_table(binary))
        return read_intel(binary, last("*_optimized*.ll"), last(f"*_simd{size}_entry*.asm"))

    def _mesa(self, target: Target, options: str, folder: Path) -> Compiled:
        driver, start, shim = self._files(target)
        (folder / "rusticl.icd").write_text(f"{driver}\n")
        script = Path(__file__).with_name("mesa_build.py")
        command = [start, "--preload", shim, Path(sys.executable).resolve(), "-IS", script]
        output = _run(
            [*map(str, command), options],
            folder,
            AMDGPU_GPU_ID=target.chip,
            AMD_DEBUG="cs,asm,stats,useaco",  # the last as backend/runtime/discovery.cpp sets it
            RUSTICL_ENABLE="radeonsi",
            OCL_ICD_VENDORS=str(folder),
            MESA_SHADER_CACHE_DISABLE="true",
        )
        return read_mesa(output)
