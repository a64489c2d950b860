"""The cases of ordinary tensors and dtypes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, linalg

from ..convolution import with_moments
from ..workload import both_ways, forward, hot


def _places(like: Tensor, count: int, below: int) -> Tensor:
    return (torch.arange(count) * 7 % below).to(like.device)


def _foreach(*tensors: Tensor) -> Tensor:
    return torch.stack(torch._foreach_norm(torch._foreach_mul(tensors, 2)))


def adamw(weight: Tensor, gradient: Tensor) -> Tensor:
    weight.grad = gradient
    torch.optim.AdamW([weight], 0.1, fused=True).step()
    return weight


def _recurrent(cell: Callable[..., Any], x: Tensor, *weights: Tensor) -> Tensor:
    return cell(x, (x, x), *weights)[0] if cell is torch.lstm_cell else cell(x, x, *weights)


def _layer(run: Callable[..., Any], x: Tensor, h: Tensor, *weights: Tensor) -> Tensor:
    return run(x, (h, h) if run is torch.lstm else h, weights, False, 1, 0.0, True, False, False)[0]


def _random_numbers(ones: Tensor) -> Tensor:
    """Whether each mean is within six standard errors."""
    ones = torch.ones_like(ones)
    draws = torch.rand_like(ones) * 2, F.dropout(ones), torch.poisson(ones)
    torch._assert_async(ones.all())
    return torch.stack([(draw.mean() - 1).abs() < 6 / len(ones) ** 0.5 for draw in draws])


def _ldl(a: Tensor) -> Tensor:
    factors = linalg.ldl_factor_ex(a + a.T)[:2]
    return (a + a.T) @ linalg.ldl_solve(*factors, a)


def _resized_bytes(x: Tensor) -> Tensor:
    """Doubling has exact weights, even without float64."""
    return F.interpolate((x > 0).byte() * 200, scale_factor=2, mode="bicubic")


def _as_if_large(reduction: str) -> dict[str, str]:
    return {"spectrum": "tridiagonal", "tridiagonal": reduction}


def _eig(a: Tensor) -> Tensor:
    """The matrix again, in whatever order the eigenvalues come."""
    values, vectors = (part.cpu() for part in linalg.eig(a))
    return torch.view_as_real(vectors * values @ linalg.inv_ex(vectors).inverse)


def from_eigenvectors(a: Tensor) -> Tensor:
    values, vectors = linalg.eigh(a)
    return vectors * values @ vectors.T


def _gptq(x: Tensor, scales: Tensor) -> Tensor:
    words = (torch.arange(8 * 16) * 0x1234567).int().view(8, 16).to(x.device)
    groups = (torch.arange(64, dtype=torch.int32) // 32).to(x.device)
    return torch.ops.ocl.gptq_matmul(x, words, words[:2, :2].contiguous(), scales, groups)


def _product_then(a: Tensor, b: Tensor, bias: Tensor, other: Tensor) -> Tensor:
    if a.is_cpu:
        product = torch.addmm(bias, a, b)
        return torch.stack([product * other, product])
    return torch.stack(torch.ops.ocl._product_then(a, b, bias, other, "return x * y;", True))


def _rotary(q: Tensor, k: Tensor, cache: Tensor) -> Tensor:
    return torch.cat(torch.ops.ocl.rotary_embedding(_places(q, 3, 5), q, k, 8, cache, True), 1)


def _lora(low: Tensor, adapters: Tensor, y: Tensor) -> Tensor:
    return torch.ops.ocl.bgmv_expand(low, adapters, _places(y, 3, 2), y, 0, 9)


def _whole_quotients(x: Tensor) -> Tensor:
    """A multiplication by the reciprocal would miss these by a last place."""
    divisors = torch.arange(1.0, 1 + len(x)).to(x.device)
    quotients = (x * 99).round()
    multiples, ones = quotients * divisors, torch.ones_like(x)[:41]
    results = [multiples / divisors, multiples.div(divisors, rounding_mode="trunc")]
    results += [divisors.square().sqrt(), ones.mean()[None], (divisors - 1).histc(41, 0, 41)]
    return torch.cat(results)


def _fused(x: Tensor, weight: Tensor) -> Tensor:
    rows = F.pad(x, (2, 1))[_places(x, 5, 3)]
    return F.layer_norm(rows, weight.shape, weight).softmax(1) + rows.amax(0)


def _compiled(x: Tensor, weight: Tensor) -> Tensor:
    return (torch.compile(_fused) if x.device.type == "ocl" else _fused)(x, weight)


_attend = F.scaled_dot_product_attention


def _attend_padded(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """The first query sees only padding. The CPU's fused gradient would be wrong for it."""
    mask = q.new_zeros(q.size(2), k.size(2))
    mask[0] = -1e9
    if q.is_cpu:
        return (q @ k.mT / q.size(3) ** 0.5 + mask).softmax(3) @ v
    return _attend(q, k, v, mask)


_depthwise = partial(F.conv2d, padding=1, groups=5)
_image, _cube = (1, 5, 7, 9), (1, 3, 3, 3)
_WINOGRAD = {f"conv3x3 {part} channels<=32 tiles<=64": "winograd" for part in "yxw"}

SMALL = {
    "pointwise": hot(lambda x, y: F.gelu(x * y).exp(), (5, 67), (67,)),
    "integers": forward(
        lambda x: (x * 99).long() // 7 % 5 + torch.arange(9, device=x.device), (9,)
    ),
    "exact quotients": forward(_whole_quotients, (200,), tolerance={torch.float32: 0}),
    "special functions": both_ways(lambda x: (x.abs() + 1).lgamma() + x.i0(), (9,)),
    "transposition": hot(lambda x: x.t().contiguous(), (67, 65)),
    "joining": hot(lambda x, y: torch.cat([x, y[:, 1:], x], 1), (3, 11), (3, 4)),
    "reductions": hot(lambda x: x.sum(0) * x.mean() + x.var(1).amax(), (67, 65)),
    "matrix product": hot(F.linear, (19, 21), (37, 21), (37,)),
    "deep product": hot(torch.mm, (9, 600), (600, 9)),
    "product with an epilogue": forward(_product_then, (19, 21), (21, 36), (36,), (19, 36)),
    "ragged product with an epilogue": forward(_product_then, (2, 40), (40, 9), (9,), (2, 9)),
    "small products": forward(torch.bmm, (65, 3, 2), (65, 2, 3)),
    "thin product": both_ways(F.linear, (2, 131), (35, 131)),
    "thin product, aligned": hot(F.linear, (3, 40), (48, 40)),
    "convolution": hot(partial(F.conv2d, padding=1), _image, (4, 5, 3, 3)),
    "convolution with statistics": forward(with_moments, (2, 4, 8, 6), (48, 4, 1, 1)),
    "deep convolution with statistics": forward(with_moments, (1, 64, 4, 8), (16, 64, 3, 3)),
    "Winograd convolution": both_ways(F.conv2d, (1, 8, 5, 7), (9, 8, 3, 3), choices=_WINOGRAD),
    "depthwise convolution": both_ways(_depthwise, _image, (5, 1, 3, 3)),
    "depthwise, channels last": both_ways(
        lambda x, w: _depthwise(x.permute(0, 3, 1, 2), w).permute(0, 2, 3, 1),
        (1, 7, 9, 5),
        (5, 1, 3, 3),
    ),
    "attention": hot(partial(_attend, is_causal=True), *[(1, 1, 37, 6)] * 3),
    "attention, a masked query": both_ways(_attend_padded, *[(1, 1, 19, 6)] * 3),
    "attention, one query": both_ways(_attend, (1, 1, 1, 6), *[(1, 1, 261, 6)] * 2),
    "attention, shared keys": forward(
        partial(_attend, enable_gqa=True), (3, 2, 8), *[(1, 70, 8)] * 2
    ),
    "softmax": hot(lambda x: x.softmax(1) + x.softmax(0), (19, 70)),
    "layer norm": hot(lambda x, w: F.layer_norm(x, (72,), w), (3, 72), (72,)),
    "batch and group norm": both_ways(
        lambda x: F.batch_norm(x, None, None, training=True) * F.group_norm(x, 1), _image
    ),
    "cross-entropy": both_ways(lambda x: F.cross_entropy(x, _places(x, 3, 70)), (3, 70)),
    "likelihood": both_ways(lambda x: F.nll_loss(x, _places(x, 3, 70)), (3, 70)),
    "CTC": both_ways(
        lambda x: F.ctc_loss(x.log_softmax(2), _places(x, 2, 3) + 1, *torch.tensor([5, 2])),
        (5, 1, 4),
    ),
    "pooling": both_ways(lambda x: F.avg_pool2d(F.max_pool2d(x, 3, 2), 2), _image),
    "3D pooling": both_ways(lambda x: F.avg_pool3d(F.max_pool3d(x, 2, 1, 1), 2), _cube),
    "padding": both_ways(lambda x: F.pad(x, (2, 1, 0, 3), "reflect"), _image),
    "patches": both_ways(lambda x: F.unfold(x, 3, padding=1).unfold(2, 4, 3), _image),
    "interpolation": both_ways(partial(F.interpolate, size=(9, 11), mode="bicubic"), _image),
    "interpolation of bytes": forward(_resized_bytes, _image),
    "grid sampling": both_ways(partial(F.grid_sample, align_corners=True), _cube, (1, 3, 3, 2)),
    "indexing": both_ways(lambda x: x[_places(x, 1100, 3).view(2, -1)].sum(0).flip(0), (3, 5)),
    "scattering": both_ways(lambda x: x.index_copy(0, _places(x, 2, 3), x[:2] * 2), (3, 5)),
    "embedding bag": both_ways(lambda x: F.embedding_bag(_places(x, 6, 3).view(2, 3), x), (3, 5)),
    "masks": forward(lambda x: x[x > 0], (1030,)),
    "sort": forward(lambda x: x.sort().values + x.topk(9).values.sum(), (1, 2200)),
    "sort, two tiles": forward(lambda x: x.sort().values, (1030,)),
    "median": forward(torch.median, (4100,)),
    "scan": both_ways(lambda x: x.cumsum(1).cummax(0).values, (2, 1100)),
    "search": forward(lambda x: torch.searchsorted(x.sort().values, x) + x.histc(9), (9,)),
    "FFT": both_ways(lambda x: torch.fft.rfft(x).abs(), (17,)),
    "real FFT": both_ways(lambda x: torch.fft.irfft2(torch.fft.rfft2(x) * 2), (3, 24)),
    "FFT, large prime": forward(lambda x: torch.fft.fft(x).abs(), (67,)),
    "Cholesky and LU": both_ways(lambda a: linalg.solve(linalg.cholesky(a @ a.T), a), (5, 40)),
    "QR": forward(lambda a: torch.mm(*linalg.qr(a)), (7, 5)),
    "SVD": both_ways(linalg.svdvals, (7, 5)),
    "SVD, many columns": forward(linalg.svdvals, (4, 3), choices=_as_if_large("whole")),
    "general eigenvectors": forward(_eig, (5, 5), choices={"eig": "whole"}),
    "general eigenvectors, by step": forward(_eig, (4, 4), choices={"eig": "by step"}),
    "eigenvectors": forward(from_eigenvectors, (5, 5), choices=_as_if_large("by column")),
    "LDL": forward(_ldl, (6, 6)),
    "LDL, by column": forward(_ldl, (6, 6), choices={"ldl": "by column"}),
    "LSTM": both_ways(partial(_recurrent, torch.lstm_cell), (2, 5), (20, 5), (20, 5)),
    "GRU": both_ways(partial(_recurrent, torch.gru_cell), (2, 5), (15, 5), (15, 5)),
    "LSTM layer": both_ways(partial(_layer, torch.lstm), (3, 2, 4), (1, 2, 5), (20, 4), (20, 5)),
    "GRU layer": both_ways(partial(_layer, torch.gru), (3, 2, 4), (1, 2, 5), (15, 4), (15, 5)),
    "foreach": forward(_foreach, (3,), (1030,)),
    "AdamW": forward(adamw, (70,), (70,)),
    "random numbers": forward(_random_numbers, (500,)),
    "GPTQ": forward(_gptq, (1, 64), (2, 16)),
    "GPTQ, many rows": forward(_gptq, (40, 64), (2, 16)),
    "rotary embedding": forward(_rotary, (3, 16), (3, 8), (5, 8)),
    "LoRA": forward(_lora, (3, 4), (2, 9, 4), (3, 9)),
    "torch.compile": both_ways(_compiled, (3, 67), (70,)),
}

LARGE = {
    "large pointwise": both_ways(lambda x, y: (x * y).tanh(), (2050, 1030), (1030,)),
    "large reductions": both_ways(lambda x: x.sum(0) * x.square().mean(), (2050, 1030)),
    "large matrix product": hot(F.linear, (1030, 520), (1100, 520)),
    "large convolution": hot(partial(F.conv2d, padding=1), (8, 64, 28, 28), (96, 64, 3, 3)),
    "large convolution with statistics": forward(
        with_moments, (8, 64, 28, 28), (96, 64, 1, 1), in_half_types=True
    ),
    "large attention": hot(partial(_attend, is_causal=True), *[(2, 4, 300, 64)] * 3),
    "large attention, wide heads": hot(_attend, (1, 4, 150, 160), *[(1, 4, 270, 160)] * 2),
    "large attention, width 128": hot(partial(_attend, is_causal=True), *[(1, 2, 300, 128)] * 3),
    "large attention, width 512": hot(_attend, *[(1, 1, 150, 512)] * 3),
    "large softmax": both_ways(lambda x: F.layer_norm(x, (5000,)).softmax(1), (300, 5000)),
    "large sort": forward(lambda x: x.sort().values, (1_000_003,)),
    "large scan": forward(lambda x: (x > 0).cumsum(0), (1_000_003,)),
    "large eigenvalues": forward(lambda a: linalg.eigvalsh(a + a.T), (150, 150)),
}
