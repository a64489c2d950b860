"""Real models at their real sizes, whose steps the report counts and compiles."""

from collections.abc import Callable
from functools import partial
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tools.bench.models import gpt, normalized

Step = Callable[[], object]


def _data(*shape: int, dtype: torch.dtype = torch.half) -> Tensor:
    return torch.empty(shape, dtype=dtype)


_ids = partial(_data, dtype=torch.long)


class _Residual(nn.Sequential):
    """Its last module is the shortcut."""

    def forward(self, x: Tensor) -> Tensor:
        *body, shortcut = self
        y = x
        for module in body:
            y = module(y)
        return y + shortcut(x)


def _resnet(*counts: int) -> nn.Module:
    """Of so many bottleneck blocks in each stage."""
    net, inputs = nn.Sequential(normalized(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)), 64
    for width, blocks in zip((64, 128, 256, 512), counts, strict=False):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            body = [normalized(inputs, width, 1), nn.ReLU(), normalized(width, width, 3, stride)]
            body += [nn.ReLU(), normalized(width, 4 * width, 1)]
            shortcut = nn.Identity() if block else normalized(inputs, 4 * width, 1, stride)
            net.extend([_Residual(*body, shortcut), nn.ReLU()])
            inputs = 4 * width
    return net.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000)])


def _mobile_net() -> nn.Module:
    """EfficientNet-B0's stages, with one block each."""
    net, inputs = nn.Sequential(normalized(3, 16, 3, 2), nn.SiLU()), 16
    for taps, stride, width in (3, 2, 24), (5, 2, 40), (3, 2, 80), (5, 1, 112), (5, 2, 192):
        inner = 6 * inputs
        depthwise = nn.Conv2d(inner, inner, taps, stride, taps // 2, groups=inner, bias=False)
        net.extend(
            [normalized(inputs, inner, 1), nn.SiLU(), depthwise, normalized(inner, width, 1)]
        )
        inputs = width
    return net.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000)])


class _WordModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.head = nn.Embedding(33278, 650), nn.Linear(650, 33278)
        self.lstm = nn.LSTM(650, 650, 2)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.lstm(self.words(tokens))[0]).flatten(0, 1)


def _compiled(make: Callable[..., nn.Module], *arguments: int) -> nn.Module:
    torch.compiler.reset()  # or the targets would use up Dynamo's recompilations
    return cast(nn.Module, torch.compile(make(*arguments)))


def _training(
    make: Callable[[], nn.Module], inputs: Callable[[], Tensor], mixed: bool = True
) -> Step:
    model, x = make(), inputs()
    if x.dim() == 4 and x.stride(1) == 1:
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(model.parameters())
    labels = _ids(len(x) if x.is_floating_point() else x.numel())

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("ocl", enabled=mixed):
            loss = F.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()

    return step


def _diffusion() -> Step:
    """A block of each level of Stable Diffusion 1.5's UNet, whose heads are 40, 80 and 160 wide."""
    levels = [
        (_data(2, width, side, side), _data(width, width, 3, 3), _data(3 * width, width))
        for width, side in [(320, 64), (640, 32), (1280, 16), (1280, 8)]
    ]

    def step() -> None:
        for image, filters, projection in levels:
            image = F.conv2d(F.silu(F.group_norm(image, 32)), filters, padding=1)
            F.conv2d(image, filters, stride=2, padding=1)
            tokens = F.layer_norm(image.flatten(2).mT, image.shape[1:2])
            q, k, v = F.linear(tokens, projection).unflatten(2, (3, 8, -1)).permute(2, 0, 3, 1, 4)
            for keys in (k.size(2), 77):
                F.scaled_dot_product_attention(q, k[:, :, :keys], v[:, :, :keys])

    return step


def _with_precision(precision: str, step: Step) -> Step:
    def lowered() -> None:
        torch.set_float32_matmul_precision(precision)
        try:
            step()
        finally:
            torch.set_float32_matmul_precision("highest")

    return lowered


_resnet50 = partial(_resnet, 3, 4, 6, 3)
_images = partial(_data, 64, 3, 224, 224, dtype=torch.float32)
_word_model = partial(_training, _WordModel, partial(_ids, 35, 20), mixed=False)

# Each builds a model on the default device, and returns its step.
MODELS: dict[str, Callable[[], Step]] = {
    "ResNet-50": partial(_training, _resnet50, _images),
    "ResNet-50, channels last": partial(
        _training, _resnet50, lambda: _images().contiguous(memory_format=torch.channels_last)
    ),
    "ResNet-50, float32": partial(_training, _resnet50, _images, mixed=False),
    "mobile net": partial(_training, _mobile_net, _images),
    "GPT-2": partial(_training, partial(gpt, 50257, 768, 12), partial(_ids, 8, 1024)),
    "ResNet stage, compiled": partial(_training, partial(_compiled, _resnet, 3), _images),
    "GPT-2 layer, compiled": partial(
        _training, partial(_compiled, gpt, 50257, 768, 1), partial(_ids, 8, 1024)
    ),
    "diffusion": _diffusion,
    "LSTM, float32": _word_model,
    "LSTM, float32, high": lambda: _with_precision("high", _word_model()),
}
