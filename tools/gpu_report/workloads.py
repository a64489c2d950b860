"""The hot operators, at the sizes of real models. On the stand-in, size costs nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F

from tools.gpu_report.stand_in import Program, StandIn
from torch_ocl import _C, _ocl
from torch_ocl._check_cases import SMALL

DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
PRODUCT_FLOOR, OTHER_FLOOR = 0.7, 0.5


@dataclass(frozen=True)
class Workload:
    name: str
    run: Callable[[], object]
    # For half types: its tiled kernels must use the matrix units, and reach this share of the peak.
    floor: float | None = None
    dtype: str = "f32"  # as kernels name it


def _call(
    function: Callable[..., torch.Tensor],
    *shapes: tuple[int, ...],
    dtype: torch.dtype = torch.float32,
    last: bool = False,
    backward: bool = True,
) -> Callable[[], object]:
    def run() -> None:
        layout = torch.channels_last if last else torch.contiguous_format
        inputs = [torch.empty(s, dtype=dtype, device="ocl", memory_format=layout) for s in shapes]
        out = function(*(tensor.requires_grad_(backward) for tensor in inputs))
        if backward:
            out.backward(torch.empty_like(out))

    return run


def _adamw_step() -> None:
    weight = torch.zeros(1 << 20, device="ocl")
    weight.grad = torch.zeros_like(weight)
    torch.optim.AdamW([weight], fused=True).step()


def _gptq(x: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    words = partial(torch.empty, dtype=torch.int32, device="ocl")
    return torch.ops.ocl.gptq_matmul(x, words(512, 4096), words(32, 512), scales, words(4096))


def _packed(bits: str, x: torch.Tensor) -> torch.Tensor:
    empty = partial(torch.empty, device="ocl")
    if bits == "int8":
        return torch._weight_int8pack_mm(x, empty(4096, 4096, dtype=torch.int8), x[0])
    if bits == "int4":
        tiles = empty(512, 32, 32, 4, dtype=torch.int32)
        return torch._weight_int4pack_mm(x, tiles, 128, x.new_empty(32, 4096, 2))
    levels = empty(2**23, dtype=torch.uint8)
    nesting = empty(2**18, dtype=torch.uint8), empty(256), empty(())
    linear = torch.ops.ocl._linear_4bit
    return linear(x, levels, [4096, 4096], empty(1024), empty(16), 64, None, *nesting)


def _products(name: str, dtype: torch.dtype) -> Iterator[Workload]:
    call = partial(_call, dtype=dtype)

    def tiled(label: str, run: Callable[[], object], floor: float = OTHER_FLOOR) -> Workload:
        short = name.replace("float", "f")
        return Workload(f"{label}, {name}", run, floor if dtype != torch.float32 else None, short)

    yield tiled("linear", call(F.linear, (4096, 4096), (4096, 4096)), PRODUCT_FLOOR)
    same, strided = partial(F.conv2d, padding=1), partial(F.conv2d, stride=2, padding=1)
    image, kernel = (32, 256, 32, 32), (256, 256, 3, 3)
    yield tiled("3x3 convolution", call(same, image, kernel))
    yield tiled("3x3 convolution, channels last", call(same, image, kernel, last=True))
    if dtype != torch.bfloat16:
        yield tiled("strided convolution", call(strided, image, kernel))
    causal = partial(F.scaled_dot_product_attention, is_causal=True)
    for width in (64, 128, 256, 512) if dtype == torch.float16 else (64, 128):
        yield tiled(f"attention, width {width}", call(causal, *[(8, 12, 1024, width)] * 3))


def _decoding(name: str, dtype: torch.dtype) -> Iterator[Workload]:
    call = partial(_call, dtype=dtype, backward=False)
    weight, cache = (4096, 4096), (1, 32, 4096, 128)
    attend = F.scaled_dot_product_attention
    yield Workload(f"decoding, one row, {name}", call(F.linear, (1, 4096), weight))
    yield Workload(f"decoding, one query, {name}", call(attend, (1, 32, 1, 128), cache, cache))
    for key_heads in (8, 4):
        shared = [(1, key_heads, 4096, 128)] * 2
        run = call(partial(attend, enable_gqa=True), (1, 32, 1, 128), *shared)
        yield Workload(f"decoding, {32 // key_heads} heads to a key, {name}", run)
    yield Workload(f"decoding, odd depth, {name}", call(F.linear, (4, 4095), (4096, 4095)))
    for bits in ("int8", "int4", "NF4"):
        for rows in (1, 4, 256) if dtype == torch.float16 else (1,):
            run = call(partial(_packed, bits), (rows, 4096))
            yield Workload(f"decoding, {rows}x4096 by {bits}, {name}", run)
    if dtype == torch.float16:
        yield Workload(f"decoding, four rows by matrix, {name}", call(torch.mm, (4, 4096), weight))
        yield Workload(f"decoding, GPTQ, four rows, {name}", call(_gptq, (4, 4096), (32, 4096)))
        yield Workload(f"decoding, four rows, {name}", call(F.linear, (4, 4096), weight))
        yield Workload(f"decoding, row by matrix, {name}", call(torch.mm, (1, 4096), weight))
        yield Workload(f"decoding, GPTQ, {name}", call(_gptq, (1, 4096), (32, 4096)))
        yield Workload(
            f"decoding, 16 queries, {name}", call(attend, (1, 32, 16, 128), cache, cache)
        )
        for width in (256, 512):
            query, keys = (1, 8, 1, width), (1, 8, 4096, width)
            yield Workload(f"decoding, width {width}, {name}", call(attend, query, keys, keys))


def _others() -> Iterator[Workload]:
    rows, image = (4096, 1024), (32, 64, 56, 56)
    depthwise = partial(F.conv2d, padding=1, groups=64)
    runs = {
        "depthwise": _call(depthwise, image, (64, 1, 3, 3)),
        "depthwise, channels last": _call(depthwise, image, (64, 1, 3, 3), last=True),
        "softmax": _call(lambda x: x.softmax(1), rows),
        "cross-entropy": _call(lambda x: F.cross_entropy(x, x.argmax(1)), rows),
        "layer norm": _call(lambda x, w: F.layer_norm(x, (1024,), w), rows, (1024,)),
        "batch norm": _call(lambda x: F.batch_norm(x, None, None, training=True), image),
        "pooling": _call(lambda x: F.avg_pool2d(F.max_pool2d(x, 2), 2), image),
        "gelu, dropout, transpose": _call(lambda x: F.dropout(F.gelu(x)).t().contiguous(), rows),
        "sort, scan": _call(lambda x: x.sort().values.cumsum(1), (2, 9000)),
        "indexing": _call(lambda x: x[x.argmax(1)], rows),
        "interpolation": _call(partial(F.interpolate, size=112, mode="bilinear"), image),
        "grid sampling": _call(partial(F.grid_sample, align_corners=True), image, (32, 9, 9, 2)),
        "FFT": _call(lambda x: torch.fft.fft(x).real, rows),
        "fused AdamW": _adamw_step,
    }
    return (Workload(name, run) for name, run in runs.items())


def _generated(x: torch.Tensor) -> torch.Tensor:
    rows = F.dropout(x.flip(1))[x.argmax(0) % 9] + torch.randn_like(x[0])
    return rows.var(0) + rows.amax(1).sum() + F.pad(rows.T, (2, 1)).mean(1)


def _the_rest() -> Iterator[Workload]:
    """Between them, the cases of `python -m torch_ocl check` reach every kernel."""
    for name, case in SMALL.items():
        for dtype in list(DTYPES)[: 1 + case.in_half_types]:
            run = _call(
                case.function, *case.shapes, dtype=DTYPES[dtype], backward=case.has_gradient
            )
            yield Workload(f"check, {name}, {dtype}", run)
    bicubic = partial(F.grid_sample, mode="bicubic", align_corners=True)
    yield Workload("bicubic sampling", _call(bicubic, (1, 3, 9, 9), (1, 9, 9, 2)))
    yield Workload("normal numbers", _call(torch.randn_like, (9,), backward=False))
    yield Workload("zeta", _call(torch.special.zeta, (9,), (9,), backward=False))
    yield Workload("generated", _call(torch.compile(_generated), (300, 70), dtype=torch.float16))


def workloads(every_kernel: bool) -> Iterator[Workload]:
    for family in (_products, _decoding):
        for name, dtype in DTYPES.items():
            yield from family(name, dtype)
    # Smaller products take other tiles.
    for name, dtype in list(DTYPES.items())[:2]:
        yield Workload(
            f"small linear, {name}", _call(F.linear, (256, 256), (256, 256), dtype=dtype)
        )
    yield from _others()
    if every_kernel:
        yield from _the_rest()


def launched_by(
    workload: Workload, device: int, stand_in: StandIn, every_option: bool
) -> dict[Program, bool]:
    """The programs of a workload, and whether the product takes each without being tuned."""
    _C.skip_matrix_self_test()  # it cannot pass where nothing runs
    # Autograd's own threads may still hold Python's objects when it exits, which aborts.
    with _ocl.device(device), torch.autograd.set_multithreading_enabled(False):
        _C.set_tuning({})
        _C.take_choices()
        workload.run()
        programs = dict.fromkeys(stand_in.take_launches(), True)
        choices = _C.take_choices() if every_option else {}
        for turn in range(1, max(map(len, choices.values()), default=0)):
            _C.set_tuning({key: options[turn % len(options)] for key, options in choices.items()})
            workload.run()
        for program in stand_in.take_launches():
            programs.setdefault(program, False)
    return programs
