"""What the benchmark times. Inputs come from the CPU's generator, so every side gets the same."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from examples import mnist

from . import models

Run = Callable[[], torch.Tensor]


@dataclass
class Operator:
    """`function` of random tensors. Its rate counts `flops`, or else the bytes read and written."""

    function: Callable[..., torch.Tensor]
    shapes: list[tuple[int, ...]]
    flops: float = 0
    dtype: torch.dtype = torch.float32
    peers: Callable[..., Any] | None = None  # the same, in the methods that tinygrad shares
    indices: int = 0  # if given, the last input is random indices below it

    def inputs(self) -> list[torch.Tensor]:
        tensors = [torch.randn(shape).to(self.dtype) for shape in self.shapes]
        if self.indices:
            tensors[-1] = torch.randint(self.indices, self.shapes[-1])
        return tensors

    def build(self, device: torch.device) -> Run:
        # The CPU's half-precision products are so slow that float32 is the fair baseline.
        dtype = torch.float32 if device.type == "cpu" else self.dtype
        return partial(
            self.function,
            *(t.to(device, dtype if t.is_floating_point() else t.dtype) for t in self.inputs()),
        )

    def rate(self, seconds: float, result_size: int) -> str:
        if self.flops:
            return f"{self.flops / seconds / 1e9:.0f} GFLOP/s"
        moved = (sum(map(math.prod, self.shapes)) + result_size) * self.dtype.itemsize
        return f"{moved / seconds / 1e9:.1f} GB/s"


@dataclass
class Model:
    """A training step, or inference if there is no optimizer."""

    make: Callable[[], nn.Module]
    make_input: Callable[[], torch.Tensor]
    optimizer: Callable[..., torch.optim.Optimizer] | None = None
    dtype = torch.float32

    def build(self, device: torch.device) -> Run:
        model, x = self.make().to(device), self.make_input().to(device)
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.eval()  # devices draw different masks, which could not be compared
        if self.optimizer is None:
            return torch.no_grad()(partial(model.eval(), x))
        optimizer = self.optimizer(model.parameters())
        labels = torch.randint(10, (len(x) if x.is_floating_point() else x.numel(),)).to(device)
        first = next(model.parameters())

        def step() -> torch.Tensor:
            optimizer.zero_grad()
            F.cross_entropy(model(x), labels).backward()
            optimizer.step()
            assert first.grad is not None
            return first.grad  # it depends on every layer, in both directions

        return step

    def rate(self, seconds: float, result_size: int) -> str:
        return f"{len(self.make_input()) / seconds:.0f} samples/s"


def matmul(m: int, n: int, k: int, dtype: torch.dtype = torch.float32) -> Operator:
    return Operator(torch.mm, [(m, k), (k, n)], 2 * m * n * k, dtype, lambda a, b: a @ b)


def convolution(
    batch: int, inputs: int, outputs: int, side: int, taps: int, stride: int = 1, groups: int = 1
) -> Operator:
    weight = (outputs, inputs // groups, taps, taps)
    flops = 2 * batch * (side // stride) ** 2 * math.prod(weight) if groups == 1 else 0
    options = {"stride": stride, "padding": taps // 2, "groups": groups}
    return Operator(
        lambda x, w: F.conv2d(x, w, None, stride, taps // 2, 1, groups),
        [(batch, inputs, side, side), weight],
        flops,
        peers=lambda x, w: x.conv2d(w, **options),
    )


def attention(heads: int, tokens: int) -> Operator:
    causal = partial(F.scaled_dot_product_attention, is_causal=True)
    return Operator(causal, [(1, heads, tokens, 64)] * 3, 2 * heads * tokens**2 * 64)


def attention_both_ways(*qkv: torch.Tensor) -> torch.Tensor:
    leaves = [tensor.detach().requires_grad_() for tensor in qkv]
    out = F.scaled_dot_product_attention(leaves[0], leaves[1], leaves[2], is_causal=True)
    return torch.autograd.grad(out, leaves, qkv[0])[1]


def both_ways(function: Callable[..., torch.Tensor], *shapes: tuple[int, ...]) -> Operator:
    def first_gradient(*inputs: torch.Tensor) -> torch.Tensor:
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        out = function(*leaves)
        return torch.autograd.grad(out, leaves, out.detach())[0]

    return Operator(first_gradient, list(shapes))


def lstm(x: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
    state, small = x.new_zeros(1, *x.shape[1:]), [weight / 20 for weight in weights]
    return torch.lstm(x, (state, state), small, False, 1, 0.0, True, False, False)[0]


def shared(function: Callable[..., Any], *shapes: tuple[int, ...]) -> Operator:
    return Operator(function, list(shapes), peers=function)


def thousand_additions(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    for _ in range(1000):
        a = a + b
    return a


def growing(size: int) -> dict[str, Operator]:
    """The operators whose time must grow no faster than n log n."""
    line, bins = (size,), size // 10
    cases = {
        "sort": Operator(lambda x: x.sort().values, [line]),
        "cumsum": Operator(lambda x: x.cumsum(0), [line]),
        "unique": Operator(lambda i: i.unique(return_counts=True)[1].float(), [line], indices=bins),
        "scatter_add": Operator(
            lambda x, i: x[:bins].scatter_add(0, i, x), [line] * 2, indices=bins
        ),
        "FFT": Operator(
            lambda x: torch.view_as_real(torch.fft.fft(torch.view_as_complex(x))), [(size, 2)]
        ),
    }
    return {f"{name} of {size:,}": case for name, case in cases.items()}


SGD = partial(torch.optim.SGD, lr=1e-3, momentum=0.9)
ROWS = (4096, 1024)
WORKLOADS: dict[str, Operator | Model] = {
    "matmul 1024": matmul(1024, 1024, 1024),
    "matmul 1001x773x1219": matmul(1001, 773, 1219),
    "matmul 1024, both transposed": Operator(lambda a, b: a.t() @ b.t(), [(1024, 1024)] * 2, 2**31),
    "matmul 1024, float16": matmul(1024, 1024, 1024, torch.float16),
    "matmul 1024, bfloat16": matmul(1024, 1024, 1024, torch.bfloat16),
    "linear, one row": shared(lambda x, w: x @ w.T, (1, 4096), (4096, 4096)),
    "convolution 3x3": convolution(8, 64, 64, 56, 3),
    "convolution 3x3, stride 2": convolution(8, 64, 128, 56, 3, 2),
    "convolution 1x1": convolution(8, 256, 128, 28, 1),
    "convolution, depthwise": convolution(8, 128, 128, 56, 3, groups=128),
    "attention, 1,024 tokens": attention(4, 1024),
    "attention, 10,240 tokens": attention(4, 10_240),
    **{
        f"attention and backward, {n:,} tokens": Operator(
            attention_both_ways, [(1, 4, n, 64)] * 3, 7 * 4 * n**2 * 64
        )
        for n in (1024, 10_240)
    },
    "attention, one query": Operator(
        F.scaled_dot_product_attention, [(4, 8, 1, 64), *[(4, 8, 4096, 64)] * 2]
    ),
    "add": shared(lambda a, b: a + b, (2**24,), (2**24,)),
    "gelu": Operator(F.gelu, [ROWS]),
    "transpose": shared(lambda x: x.T.contiguous(), (2048, 2048)),
    "sum": shared(lambda x: x.sum(), (4096, 4096)),
    "sum of columns": shared(lambda x: x.sum(0), (4096, 4096)),
    "softmax": shared(lambda x: x.softmax(1), ROWS),
    "layer norm": Operator(
        lambda x: F.layer_norm(x, ROWS[1:]), [ROWS], peers=lambda x: x.layernorm()
    ),
    "batch norm": Operator(
        lambda x: F.batch_norm(x, None, None, training=True), [(16, 64, 56, 56)]
    ),
    "max pool": Operator(lambda x: F.max_pool2d(x, 3, 2, 1), [(4, 64, 112, 112)]),
    "bilinear upsampling": Operator(
        lambda x: F.interpolate(x, 128, mode="bilinear"), [(4, 64, 64, 64)]
    ),
    "top 50 of a vocabulary": Operator(lambda x: x.topk(50).values, [(32, 50_257)]),
    "rows by index": Operator(lambda x, i: x[i], [ROWS, (4096,)], indices=4096),
    "inverse 1024": Operator(
        lambda a: torch.linalg.inv(a + a.new_full((1024,), 99).diag()), [(1024, 1024)], 2**31
    ),
    "singular values 256": Operator(torch.linalg.svdvals, [(256, 256)]),
    "eigenvectors 256": Operator(lambda a: torch.linalg.eigh(a).eigenvectors.abs(), [(256, 256)]),
    "spectra of images": Operator(lambda x: torch.fft.rfft2(x).abs(), [(16, 256, 256)]),
    "median": Operator(torch.median, [(2_000_000,)]),
    "stack of 300": Operator(lambda *rows: torch.stack(rows), [(256,)] * 300),
    "to channels last": Operator(lambda x: x.movedim(1, 3).contiguous(), [(32, 3, 224, 224)]),
    "softmax of one row": Operator(lambda x: x.softmax(0), [(151_936,)]),
    "4,096 products of 16x16": Operator(torch.bmm, [(4096, 16, 16)] * 2, 2 * 4096 * 16**3),
    "reflection padding and backward": both_ways(
        lambda x: F.pad(x, [1] * 4, "reflect"), (2, 64, 128, 128)
    ),
    "patch embedding and backward": both_ways(
        partial(F.conv2d, stride=16), (4, 3, 224, 224), (384, 3, 16, 16)
    ),
    "LSTM and backward": both_ways(lstm, (35, 20, 200), (800, 200), (800, 200)),
    **growing(10**6),
    **growing(10**7),
    "1,000 tiny additions": Operator(thousand_additions, [(16,), (16,)]),
    "MNIST step": Model(mnist.make_model, lambda: torch.randn(64, 1, 28, 28), torch.optim.Adadelta),
    "ResNet-18 inference": Model(models.resnet18, lambda: torch.randn(4, 3, 224, 224)),
    "ResNet-18 step": Model(models.resnet18, lambda: torch.randn(8, 3, 128, 128), SGD),
    "GPT step": Model(
        models.gpt, lambda: torch.randint(4096, (2, 256)), partial(torch.optim.AdamW, fused=True)
    ),
}
