"""The benchmark's networks, with random weights."""

import torch
import torch.nn.functional as F
from torch import nn


def normalized(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = normalized(inputs, outputs, 3, stride)
        self.second = normalized(outputs, outputs, 3)
        self.shortcut = normalized(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def resnet18() -> nn.Module:
    net = normalized(3, 64, 7, 2).append(nn.ReLU(True))
    net.append(nn.MaxPool2d(3, 2, 1))
    for width in (64, 128, 256, 512):
        stride = 1 if width == 64 else 2
        net.extend([BasicBlock(width // stride, width, stride), BasicBlock(width, width, 1)])
    return net.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)])


class TransformerBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        x = x + self.merge(
            F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        )
        return x + self.feed_forward(x)


def gpt(
    vocabulary: int = 4096,
    width: int = 384,
    depth: int = 3,
    block: type[nn.Module] = TransformerBlock,
) -> nn.Module:
    blocks = [block(width) for _ in range(depth)]
    head = [nn.LayerNorm(width), nn.Linear(width, vocabulary), nn.Flatten(0, 1)]
    return nn.Sequential(nn.Embedding(vocabulary, width), *blocks, *head)


class Gpt2Block(nn.Module):
    """As GPT-2 is usually written: with dropout, and attention and GELU spelled out."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.drop = nn.Dropout(0.1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norms[0](x)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        places = torch.arange(x.size(1), device=x.device)
        scores = (q @ k.mT / 8).masked_fill(places[:, None] < places, -torch.inf)
        mixed = self.drop(scores.softmax(-1)) @ v
        x = x + self.drop(self.merge(mixed.transpose(1, 2).flatten(2)))
        h = self.up(self.norms[1](x))
        h = 0.5 * h * (1 + torch.tanh(0.7978845608 * (h + 0.044715 * h**3)))
        return x + self.drop(self.down(h))


def gpt2(vocabulary: int = 4096, width: int = 384, depth: int = 3) -> nn.Module:
    return gpt(vocabulary, width, depth, Gpt2Block)
