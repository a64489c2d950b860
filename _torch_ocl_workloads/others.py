"""The operators that memory or the launches bound, linear algebra, and whole steps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .checks.dense import adamw, from_eigenvectors
from .workload import Row, Shape, Use, Workload, both_ways, forward

_ROWS, _IMAGES = (4096, 1024), (32, 64, 56, 56)


def _shared(function: Callable[..., Any], *shapes: Shape) -> Workload:
    return forward(function, *shapes, peers=function)


def _batch_norm(x: Tensor) -> Tensor:
    return F.batch_norm(x, None, None, training=True)


def _lstm(x: Tensor, *weights: Tensor) -> Tensor:
    state, small = x.new_zeros(1, *x.shape[1:]), [weight / 20 for weight in weights]
    return torch.lstm(x, (state, state), small, False, 1, 0.0, True, False, False)[0]


def _thousand_additions(a: Tensor, b: Tensor) -> Tensor:
    for _ in range(1000):
        a = a + b
    return a


def _hundred_launches(x: Tensor) -> Tensor:
    for _ in range(100):
        x.neg_()
    return x


def _training_step(images: Tensor, first: Tensor, second: Tensor, last: Tensor) -> Tensor:
    weights = [tensor.requires_grad_() for tensor in (first, second, last)]
    x = images
    for weight in (first, second):
        x = F.max_pool2d(_batch_norm(F.conv2d(x, weight)).relu(), 2)
    labels = torch.arange(len(x), device=x.device) % len(last)
    # Scores that lie far apart would fill the CPU's gradients with denormals, which are slow.
    loss = F.cross_entropy(F.linear(x.flatten(1), last) / 8, labels)
    gradients = torch.autograd.grad(loss, weights)
    with torch.no_grad():
        torch._foreach_add_(weights, gradients, alpha=-1e-4)
    return loss


def _generated(x: Tensor) -> Tensor:
    picked = F.dropout(x.flip(1))[x.argmax(0) % 9] + torch.randn_like(x[0])
    return picked.var(0) + picked.amax(1).sum() + F.pad(picked.T, (2, 1)).mean(1)


def _growing(size: int) -> dict[str, Workload]:
    """The operators whose time must grow no faster than n log n."""
    line, bins = (size,), size // 10
    group = {
        "sort": forward(lambda x: x.sort().values, line),
        "cumsum": forward(lambda x: x.cumsum(0), line),
        "unique": forward(lambda i: i.unique(return_counts=True)[1].float(), line, indices=bins),
        "scatter_add": forward(
            lambda x, i: x[:bins].scatter_add(0, i, x), line, line, indices=bins
        ),
        "FFT": forward(
            lambda x: torch.view_as_real(torch.fft.fft(torch.view_as_complex(x))), (size, 2)
        ),
    }
    return {f"{name} of {size:,}": workload for name, workload in group.items()}


_softmax = _shared(lambda x: x.softmax(1), _ROWS)
_step_shapes = (256, 1, 28, 28), (32, 1, 3, 3), (64, 32, 3, 3), (10, 1600)
_sample = partial(F.grid_sample, align_corners=True)
_BY_USE = {
    Use.BENCH: {
        "add": _shared(lambda a, b: a + b, (2**24,), (2**24,)),
        "gelu": forward(F.gelu, _ROWS),
        "transpose": _shared(lambda x: x.T.contiguous(), (2048, 2048)),
        "sum": _shared(lambda x: x.sum(), (4096, 4096)),
        "sum of columns": _shared(lambda x: x.sum(0), (4096, 4096)),
        "softmax": _softmax,
        "layer norm": forward(
            lambda x: F.layer_norm(x, _ROWS[1:]), _ROWS, peers=lambda x: x.layernorm()
        ),
        "batch norm": forward(_batch_norm, (16, 64, 56, 56)),
        "max pool": forward(lambda x: F.max_pool2d(x, 3, 2, 1), (4, 64, 112, 112)),
        "bilinear upsampling": forward(
            lambda x: F.interpolate(x, 128, mode="bilinear"), (4, 64, 64, 64)
        ),
        "top 50 of a vocabulary": forward(lambda x: x.topk(50).values, (32, 50_257)),
        "rows by index": forward(lambda x, i: x[i], _ROWS, (4096,), indices=4096),
        "inverse 1024": forward(
            lambda a: torch.linalg.inv(a + a.new_full((1024,), 99).diag()),
            (1024, 1024),
            amount=2**31 / 1e9,
        ),
        "singular values 256": forward(torch.linalg.svdvals, (256, 256)),
        "eigenvectors 256": forward(from_eigenvectors, (256, 256)),
        "spectra of images": forward(lambda x: torch.fft.rfft2(x).abs(), (16, 256, 256)),
        "median": forward(torch.median, (2_000_000,)),
        "stack of 300": forward(lambda *parts: torch.stack(parts), *[(256,)] * 300),
        "to channels last": forward(lambda x: x.movedim(1, 3).contiguous(), (32, 3, 224, 224)),
        "softmax of one row": forward(lambda x: x.softmax(0), (151_936,)),
        "4,096 products of 16x16": forward(torch.bmm, *[(4096, 16, 16)] * 2, amount=2**25 / 1e9),
        "reflection padding and backward": both_ways(
            lambda x: F.pad(x, [1] * 4, "reflect"), (2, 64, 128, 128)
        ),
        "patch embedding and backward": both_ways(
            partial(F.conv2d, stride=16), (4, 3, 224, 224), (384, 3, 16, 16)
        ),
        "LSTM and backward": both_ways(_lstm, (35, 20, 200), (800, 200), (800, 200)),
        **_growing(10**6),
        **_growing(10**7),
        "1,000 tiny additions": forward(_thousand_additions, (16,), (16,)),
    },
    Use.SPEED: {
        "pointwise sum, float32": forward(
            Tensor.add_, *[(2**25,)] * 2, amount=12 * 2**25 / 1e9, unit="GB"
        ),
        "tiny operators, float32": forward(_hundred_launches, (16,), amount=100, unit="launches"),
        "training step, float32": forward(_training_step, *_step_shapes, amount=256, unit="images"),
    },
    Use.HOT: {
        "softmax": replace(_softmax, has_gradient=True),
        "cross-entropy": both_ways(lambda x: F.cross_entropy(x, x.argmax(1)), _ROWS),
        "layer norm": both_ways(lambda x, w: F.layer_norm(x, _ROWS[1:], w), _ROWS, _ROWS[1:]),
        "batch norm": both_ways(_batch_norm, _IMAGES),
        "pooling": both_ways(lambda x: F.avg_pool2d(F.max_pool2d(x, 2), 2), _IMAGES),
        "gelu, dropout, transpose": both_ways(lambda x: F.dropout(F.gelu(x)).T.contiguous(), _ROWS),
        "sort, scan": both_ways(lambda x: x.sort().values.cumsum(1), (2, 9000)),
        "indexing": both_ways(lambda x: x[x.argmax(1)], _ROWS),
        "interpolation": both_ways(partial(F.interpolate, size=112, mode="bilinear"), _IMAGES),
        "grid sampling": both_ways(_sample, _IMAGES, (32, 9, 9, 2)),
        "FFT": both_ways(lambda x: torch.fft.fft(x).real, _ROWS),
        "fused AdamW": forward(adamw, (1 << 20,), (1 << 20,)),
    },
    Use.COLD: {
        "bicubic sampling": both_ways(partial(_sample, mode="bicubic"), (1, 3, 9, 9), (1, 9, 9, 2)),
        "normal numbers": forward(torch.randn_like, (9,)),
        "zeta": forward(torch.special.zeta, (9,), (9,)),
        "generated": both_ways(lambda x: torch.compile(_generated)(x), (300, 70), dtype=torch.half),
    },
}


def rows() -> Iterator[Row]:
    return ((use, *named) for use, group in _BY_USE.items() for named in group.items())
