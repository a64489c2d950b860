"""Compile the gpu schedule's hot kernels for real GPUs, with no GPU, and tabulate what they use.

Exits with 1 if a kernel spills or does not compile.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F

from torch_ocl import _C

AMD_LIBRARIES = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode"


@dataclass
class Usage:
    registers: int
    spilled: int  # bytes for each work-item (AMD) or thread (Intel), private arrays included
    local_memory: int
    occupancy: str


def _both_ways(
    function: Callable[..., torch.Tensor],
    *shapes: tuple[int, ...],
    dtype: torch.dtype = torch.float32,
    last: bool = False,
) -> Callable[[], object]:
    def run() -> None:
        inputs = [torch.zeros(shape, dtype=dtype).to("ocl") for shape in shapes]
        if last:
            inputs = [t.contiguous(memory_format=torch.channels_last) for t in inputs]
        out = function(*(tensor.requires_grad_() for tensor in inputs))
        out.backward(torch.empty_like(out))

    return run


def _adamw_step() -> None:
    weight = torch.zeros(9, device="ocl")
    weight.grad = torch.zeros_like(weight)
    torch.optim.AdamW([weight], fused=True).step()


def hot_operators() -> dict[str, Callable[[], object]]:
    square, image, heads = (256, 256), (8, 64, 28, 28), (1, 2, 64)
    strided, depthwise = (
        partial(F.conv2d, stride=2, padding=1),
        partial(F.conv2d, padding=1, groups=64),
    )
    attend = F.scaled_dot_product_attention
    return {
        "linear": _both_ways(F.linear, square, square),
        "linear, float16": _both_ways(F.linear, square, square, dtype=torch.float16),
        "linear, bfloat16": _both_ways(F.linear, square, square, dtype=torch.bfloat16),
        "linear, one row": _both_ways(F.linear, (1, 256), square),
        "linear, four rows": _both_ways(F.linear, (4, 256), square),
        "convolution": _both_ways(strided, image, (128, 64, 3, 3)),
        "convolution, channels last": _both_ways(strided, image, (128, 64, 3, 3), last=True),
        "3x3 convolution": _both_ways(F.conv2d, (8, 128, 30, 30), (128, 128, 3, 3)),
        "depthwise": _both_ways(depthwise, image, (64, 1, 3, 3)),
        "depthwise, channels last": _both_ways(depthwise, image, (64, 1, 3, 3), last=True),
        "attention, width 64": _both_ways(attend, *[(*heads, 64)] * 3),
        "attention, width 128": _both_ways(attend, *[(*heads, 128)] * 3, dtype=torch.float16),
        "attention, one query": _both_ways(attend, (1, 2, 1, 64), *[(*heads, 64)] * 2),
        "softmax": _both_ways(lambda x: x.softmax(1), square),
        "cross-entropy": _both_ways(lambda x: F.cross_entropy(x, x.argmax(1)), square),
        "layer norm": _both_ways(lambda x, w: F.layer_norm(x, (256,), w), square, (256,)),
        "batch norm": _both_ways(lambda x: F.batch_norm(x, None, None, training=True), image),
        "pooling": _both_ways(lambda x: F.avg_pool2d(F.max_pool2d(x, 2), 2), image),
        "gelu, dropout, transpose": _both_ways(
            lambda x: F.dropout(F.gelu(x)).t().contiguous(), square
        ),
        "sort, scan": _both_ways(lambda x: x.sort().values.cumsum(1), (2, 9000)),
        "indexing": _both_ways(lambda x: x[x.argmax(1)], square),
        "interpolation": _both_ways(partial(F.interpolate, size=9, mode="bilinear"), image),
        "grid sampling": _both_ways(
            partial(F.grid_sample, align_corners=True), image, (8, 9, 9, 2)
        ),
        "FFT": _both_ways(lambda x: torch.fft.fft(x).real, square),
        "fused AdamW": _adamw_step,
    }


def _macros(source: str) -> dict[str, str]:
    return dict(re.findall(r"^#define (\w+) (.*)$", source.partition("#line")[0], re.MULTILINE))


def _label(name: str, macros: dict[str, str]) -> str:
    if name == "gemm":
        order = "".join("k" if macros[f"{x}_ALONG_DEPTH"] == "1" else y for x, y in ("Am", "Bn"))
        return (
            "gemm {TILE_M}x{TILE_N}x{TILE_K}, {ITEM_M}x{ITEM_N} each, along ".format(**macros)
            + order
        )
    if name == "attention":
        return "attention {QUERIES}x{KEYS}".format(**macros)
    return " ".join([name, *(key[5:].lower() for key in macros if key.startswith("KIND_"))])


def collect_sources(every_option: bool) -> Iterator[tuple[str, str, str]]:
    """Each kernel's operator, label and source, under its usual choices or under all of them."""
    os.environ["TORCH_OCL_SCHEDULE"] = "gpu"
    seen = 0
    for operator, run in hot_operators().items():
        _C.set_tuning({})
        _C.take_choices()
        run()
        choices = _C.take_choices()
        # Which of these options a GPU takes depends on its size.
        varied = every_option or operator == "linear"
        for turn in range(1, max(map(len, choices.values()), default=0) * varied):
            _C.set_tuning({key: options[turn % len(options)] for key, options in choices.items()})
            run()
        sources = _C.used_sources()
        for name, source in sources[seen:]:
            yield operator, _label(name, _macros(source)), source
        seen = len(sources)


def _for_target(source: str, subgroups: str) -> str:
    """Every target has sub-groups and fp16, whatever the driver that made the source has."""
    source = re.sub(r"#define SUBGROUPS .*\n", "", source)
    if _macros(source).get("T") == "f16":
        source = source.replace("#define STAGES_HALVES 0", "#define STAGES_HALVES 1")
    return f"#define SUBGROUPS {subgroups}\n{source}"


def _compile(command: list[str], source: str, *products: str) -> list[str]:
    """The text of the last file to match each pattern, of those the command makes of kernel.cl."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cl").write_text(source)
        dumps = {**os.environ, "IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": folder}
        done = subprocess.run(
            command, cwd=folder, env=dumps, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return [max(Path(folder).glob(name)).read_text(errors="replace") for name in products]


def _number(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern + r"\s*(\d+)", text)))


def compile_for_amd(clang: str, libraries: str, target: str, source: str) -> Usage:
    command = [
        clang,
        "-target",
        "amdgcn-amd-amdhsa",
        f"-mcpu={target}",
        "-cl-std=CL2.0",
        "-O3",
        "-w",
    ]
    command += ["-cl-fp32-correctly-rounded-divide-sqrt", "-cl-uniform-work-group-size"]
    command += [f"--rocm-device-lib-path={libraries}", "-S", "kernel.cl"]
    [text] = _compile(command, _for_target(source, "cl_khr_subgroups"), "kernel.s")
    registers, spilled, local_memory = (
        _number(f"; {key}:", text) for key in ("NumVgprs", "ScratchSize", "LDSByteSize")
    )
    return Usage(registers, spilled, local_memory, f"{_number('; Occupancy:', text)} waves")


def compile_for_intel(target: str, source: str) -> Usage:
    command = ["ocloc", "compile", "-device", target, "-file", "kernel.cl", "--format", "zebin"]
    large = _macros(source).get("MANY_REGISTERS") == "1" and target != "tgllp"
    options = "-cl-std=CL1.2" + " -cl-intel-256-GRF-per-thread" * large
    command += ["-options", options, "-output", "kernel", "-output_no_suffix"]
    text, code = _compile(
        command, _for_target(source, "cl_intel_subgroups"), "kernel", "*_optimized*.ll"
    )
    text = re.sub(r"- name: +Intel_Symbol_Table.*?(?=\n  - name|\n\w)", "", text, flags=re.DOTALL)
    registers = _number("grf_count:", text)
    spilled = _number(r"usage:\s*(?:spill_fill|single)_space\s*size:", text)
    # The private size also counts arrays that the optimizer went on to keep in registers.
    spilled += _number(r"usage:\s*private_space\s*size:", text) * (" = alloca " in code)
    # A kernel with the larger register file halves the threads on each execution unit.
    occupancy = f"{1024 // registers} threads, SIMD{_number('simd_size:', text)}"
    return Usage(registers, spilled, _number("slm_size:", text), occupancy)


def compile_saved(folder: Path, compilers: Mapping[str, Callable[[str], Usage]]) -> int:
    """One program for each kernel and code; other dtypes and sizes would take hours."""
    distinct: dict[object, Path] = {}
    for path in sorted(folder.glob("*.cl")):
        source = path.read_text()
        macros = _macros(source)
        if "USES_DOUBLE" not in macros:
            files, flags = re.findall(r"#line 1 .*", source), [k for k in macros if "KIND" in k]
            code = [macros.get(key) for key in ("BODY", "FLOATING", "REAL")]
            distinct[(path.name.partition("-")[0], *files, *flags, *code)] = path

    def fails(path: Path) -> bool:
        for target, compiler in compilers.items():
            try:
                compiler(path.read_text())
            except RuntimeError as error:
                print(f"{path} does not compile for {target}: {error}", flush=True)
                return True
        return False

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = sum(pool.map(fails, distinct.values()))
    print(
        f"{len(distinct) - faults} of {len(distinct)} programs compile for {', '.join(compilers)}"
    )
    return int(faults > 0 or not distinct)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_report", description=__doc__)
    parser.add_argument("--targets", default="gfx906,gfx1030,dg2")
    parser.add_argument("--clang", default="clang-15")
    parser.add_argument("--amd-libraries", default=AMD_LIBRARIES, help="ROCm's device bitcode")
    parser.add_argument("--every-option", action="store_true", help="each tile for each operator")
    parser.add_argument("--sources", type=Path, help="only compile what pytest --save-kernels left")
    args = parser.parse_args()
    compilers = {
        target: partial(compile_for_amd, args.clang, args.amd_libraries, target)
        if target.startswith("gfx")
        else partial(compile_for_intel, target)
        for target in args.targets.split(",")
    }
    for program in {args.clang if target.startswith("gfx") else "ocloc" for target in compilers}:
        if not shutil.which(program):
            sys.exit(f"{program} is not installed; `make gpu-report` installs it")

    if args.sources:
        return compile_saved(args.sources, compilers)

    def cells(source: str) -> tuple[list[str], bool]:
        try:
            usages = [compiler(source) for compiler in compilers.values()]
        except RuntimeError as error:
            return [f"does not compile: {error}"], False
        texts = [f"{u.registers} / {u.spilled} / {u.occupancy}" for u in usages]
        return [f"{usages[0].local_memory / 1024:.1f}", *texts], not any(u.spilled for u in usages)

    kernels = list(collect_sources(args.every_option))
    print("For each target: registers / spilled bytes / occupancy.\n")
    print(f"| Operator | Kernel | Local KiB | {' | '.join(compilers)} |")
    print("|---" * (3 + len(compilers)) + "|")
    faults = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(cells, [source for _, _, source in kernels])
        for (operator, label, _), (texts, clean) in zip(kernels, results, strict=True):
            faults += not clean
            print(f"| {' | '.join([operator, label, *texts])} |", flush=True)
    print(f"\n{faults} kernels spill or do not compile")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
