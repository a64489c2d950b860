"""Pooling regions of interest. kernels/vision/bins.cl describes the kinds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .... import _C
from ..._arguments import constants
from ..._engines import check, launcher, math_type, need_room
from .checks import check_dtypes, check_shape

_TILE_HEIGHT, _TILE_WIDTH = 4, 16
# These keep a work-item short.
_MOST_SAMPLES = 256  # along one axis of a bin
_PIXELS_OF_A_PART = 1 << 16
_REGIONS_OF_A_PASS, _BINS_OF_A_PASS = 4096, 1 << 20


@dataclass
class _Pooling:
    op: str
    kind: int
    scale: float
    rows: int
    columns: int
    samples: int = 0
    aligned: bool = False
    is_sensitive: bool = False

    def __post_init__(self) -> None:
        check(
            min(self.rows, self.columns) >= int(self.is_sensitive),
            f"{self.op}: the output size must be positive, but is {self.rows} by {self.columns}",
        )
        self.bins, self.samples = self.rows * self.columns, max(self.samples, 0)
        if self.samples > _MOST_SAMPLES:
            raise _C.UnsupportedError(f"has no OpenCL kernel for a ratio above {_MOST_SAMPLES}")

    def _channels_out(self, channels: int) -> int:
        if not self.is_sensitive:
            return channels
        check(
            channels % self.bins == 0,
            f"{self.op}: input channels must be a multiple of pooling height * pooling width, but "
            f"they are {channels} and {self.bins}",
        )
        return channels // self.bins

    def _launcher(
        self, file: str, name: str, items: int, rois: Tensor, shape: tuple[int, ...], **options: Any
    ) -> Callable[..., None]:
        """With the arguments that all the kernels have. `shape` is the input's."""
        batch, channels, height, width = shape
        image = dict(batch=batch, channels=self._channels_out(channels), height=height, width=width)
        pooling = dict(**image, rows=self.rows, columns=self.columns, aligned=self.aligned)
        options.update(KIND=self.kind, SENSITIVE=self.is_sensitive, SAMPLES=self.samples)
        run = launcher(f"vision/{file}.cl", name, rois.dtype, _C.to_int32(items), **options)
        return partial(run, regions=rois.contiguous(), p=pooling, scale=self.scale)

    def forward(self, x: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
        """The results, and the pixel or the channel that each comes from, if the kind has one."""
        check_shape(self.op, "input", x, "N", "C", "H", "W")
        check_shape(self.op, "rois", rois, "K", 5)
        dtype = check_dtypes(self.op, input=x, rois=rois)
        channels, pixels = self._channels_out(x.size(1)), x.size(2) * x.size(3)
        shape = len(rois), channels, self.rows, self.columns
        if 0 in shape:
            return x.new_empty(shape), x.new_empty(shape, dtype=torch.int32)
        check(x.numel(), f"{self.op}: there are regions, but the input is empty: {list(x.shape)}")
        _C.to_int32(
            sum((n - 1) * step for n, step in zip(x.shape[1:], x.stride()[1:], strict=True))
        )
        per_bin = self.samples**2 or -(-pixels // self.bins)
        parts = 1 if self.samples else -(-per_bin // _PIXELS_OF_A_PART)
        together = 4 if channels > 1 else 1
        blocks = -(-channels // together)
        need_room(parts * len(rois) * channels * self.bins, math_type(dtype))
        out = x.new_empty(parts * len(rois), *shape[1:], dtype=math_type(dtype))
        has_sources = self.is_sensitive or self.kind == constants.BIN_LARGEST
        sources = x.new_empty(out.shape if has_sources else 0, dtype=torch.int32)
        message = f"{self.op}: the first column of rois holds an index that is outside the batch"
        items, loads = parts * len(rois) * blocks * self.bins, 4 * out.numel() * per_bin // parts
        run = self._launcher(
            "regions", "pool_regions", items, rois, x.shape, loads=loads, CHANNELS=together
        )
        counts = dict(blocks=blocks, count=len(rois), parts=parts, message=_C.fault_code(message))
        run(image=x, stride=x.unsqueeze(2).stride(), out=out, sources=sources, **counts)
        if parts > 1 and self.kind == constants.BIN_LARGEST:
            out, sources = out.view(parts, *shape), sources.view(parts, *shape)
            best = out.argmax(0, keepdim=True)
            out, sources = out.amax(0), sources.gather(0, best)[0].clone()
        elif parts > 1:
            out, sources = out.view(parts, *shape).sum(0), sources[: len(rois)].clone()
        return out.to(dtype), sources

    def backward(
        self, grad: Tensor, rois: Tensor, shape: tuple[int, ...], sources: Tensor | None = None
    ) -> Tensor:
        batch, channels, height, width = shape
        channels = self._channels_out(channels)
        check_shape(self.op, "rois", rois, "K", 5)
        check_shape(self.op, "grad", grad, len(rois), channels, self.rows, self.columns)
        dtype = check_dtypes(self.op, grad=grad, rois=rois)
        if sources is not None:
            check_shape(self.op, "argmax", sources, *grad.shape)
            sources = sources.int().contiguous()
        if not grad.numel() or 0 in shape:
            return grad.new_zeros(shape)
        _C.to_int32(max(height * width, channels * self.bins))
        need_room(batch * shape[1] * height * width, math_type(dtype))
        grad, out = grad.contiguous(), grad.new_empty(shape, dtype=math_type(dtype))
        down, across = -(-height // _TILE_HEIGHT), -(-width // _TILE_WIDTH)
        together = 8 if channels > 4 else 4 if channels > 1 else 1
        blocks, tiles = -(-channels // together), batch * down * across
        rows, columns = (self.rows, self.columns) if self.is_sensitive else (1, 1)
        own = dict(own_rows=rows, own_columns=columns)
        items = tiles * _TILE_HEIGHT * _TILE_WIDTH * blocks * rows * columns
        step = max(1, min(_REGIONS_OF_A_PASS, _BINS_OF_A_PASS // self.bins // (self.samples or 1)))
        kernel = partial(
            self._launcher, "regions_backward", TILE_HEIGHT=_TILE_HEIGHT, TILE_WIDTH=_TILE_WIDTH
        )
        for first in range(0, len(rois), step):
            some = rois[first : first + step]
            words = -(-len(some) // 32)
            marks = grad.new_empty(tiles * words, dtype=torch.int32)
            marking = dict(tiles=dict(down=down, across=across, words=words), marks=marks)
            mark = kernel("mark_tiles", len(marks), some, shape, loads=160 * len(marks))
            mark(**marking, count=len(some), images=batch)
            loads = items * len(some) * together // batch
            gather = kernel("gather_regions", items, some, shape, loads=loads, CHANNELS=together)
            given = dict(grad=grad[first:], sources=None if sources is None else sources[first:])
            gather(**marking, **given, out=out, blocks=blocks, **own, adds=first > 0)
        return out.to(dtype)


_alignment = partial(_Pooling, "roi_align", constants.BIN_INTERPOLATED)
_largest = partial(_Pooling, "roi_pool", constants.BIN_LARGEST)
_sensitive_alignment = partial(
    _Pooling, "ps_roi_align", constants.BIN_INTERPOLATED, aligned=True, is_sensitive=True
)
_sensitive_mean = partial(_Pooling, "ps_roi_pool", constants.BIN_MEAN, is_sensitive=True)


# The numbers are the fields of a _Pooling from `scale` on. A backward pass also has the four sizes
# of the input among them.
def roi_align(x: Tensor, rois: Tensor, *numbers: Any) -> Tensor:
    return _alignment(*numbers).forward(x, rois)[0]


def _roi_align_backward(grad: Tensor, rois: Tensor, *numbers: Any) -> Tensor:
    return _alignment(*numbers[:3], *numbers[7:]).backward(grad, rois, numbers[3:7])


def roi_pool(x: Tensor, rois: Tensor, *numbers: Any) -> tuple[Tensor, Tensor]:
    return _largest(*numbers).forward(x, rois)


def _roi_pool_backward(grad: Tensor, rois: Tensor, argmax: Tensor, *numbers: Any) -> Tensor:
    return _largest(*numbers[:-4]).backward(grad, rois, numbers[-4:], argmax)


def ps_roi_align(x: Tensor, rois: Tensor, *numbers: Any) -> tuple[Tensor, Tensor]:
    return _sensitive_alignment(*numbers).forward(x, rois)


def _ps_roi_align_backward(grad: Tensor, rois: Tensor, _channels: Tensor, *numbers: Any) -> Tensor:
    return _sensitive_alignment(*numbers[:-4]).backward(grad, rois, numbers[-4:])


def ps_roi_pool(x: Tensor, rois: Tensor, *numbers: Any) -> tuple[Tensor, Tensor]:
    return _sensitive_mean(*numbers).forward(x, rois)


def _ps_roi_pool_backward(grad: Tensor, rois: Tensor, _channels: Tensor, *numbers: Any) -> Tensor:
    return _sensitive_mean(*numbers[:-4]).backward(grad, rois, numbers[-4:])
