"""Networks with random weights, each with a batch of random inputs and labels on the card.

They are written out here so that PyTorch is all that they need.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Task = tuple[Any, Any, Any]
"""A network, its inputs and their labels."""


def mlp(batch: int) -> Task:
    """So small that a step is bound by the launches of its kernels, and not by the card."""
    network = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    return network, torch.randn(batch, 784), torch.randint(10, (batch,))


def wide_mlp(batch: int) -> Task:
    """So few and so large kernels that eight of these keep a card busy from any host."""
    layers = [layer for _ in range(4) for layer in (nn.Linear(2048, 2048), nn.ReLU())]
    network = nn.Sequential(*layers, nn.Linear(2048, 10))
    return network, torch.randn(batch, 2048), torch.randint(10, (batch,))


def convnet(batch: int) -> Task:
    network = nn.Sequential(
        *(_convolution(3, 16, 3, 2), nn.ReLU(), _convolution(16, 32, 3, 2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 8 * 8, 10)),
    )
    return network, torch.randn(batch, 3, 32, 32), torch.randint(10, (batch,))


def resnet50(batch: int) -> Task:
    layers, channels = [_convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            layers.append(_Bottleneck(channels, width, 1 if block else stride))
            channels = 4 * width
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)
    network = nn.Sequential(*layers, *head)
    return network, torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,))


def gpt2(batch: int) -> Task:
    """GPT-2's architecture, with six layers and 36 million weights."""
    words, length = 16384, 256
    tokens = torch.randint(words, (batch, length + 1))
    network = _Gpt(words, length, width=512, layers=6)
    return network, tokens[:, :-1].contiguous(), tokens[:, 1:].flatten()


TASKS: dict[str, Callable[[int], Task]] = {
    each.__name__: each for each in (mlp, wide_mlp, convnet, resnet50, gpt2)
}


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *(_convolution(channels, width, 1), nn.ReLU(inplace=True)),
            *(_convolution(width, width, 3, stride), nn.ReLU(inplace=True)),
            _convolution(width, 4 * width, 1),
        )
        same_shape = stride == 1 and channels == 4 * width
        self.skip = nn.Identity() if same_shape else _convolution(channels, 4 * width, 1, stride)

    def forward(self, images: Any) -> Any:
        return functional.relu(self.branch(images) + self.skip(images), inplace=True)


class _Decoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, states: Any) -> Any:
        heads = self.project(states).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        states = states + self.merge(attended.transpose(1, 2).flatten(2))
        return states + self.feed(states)


class _Gpt(nn.Module):
    def __init__(self, words: int, length: int, width: int, layers: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.positions = nn.Parameter(torch.randn(length, width) / 50)
        self.layers = nn.Sequential(
            *(_Decoder(width) for _ in range(layers)), nn.LayerNorm(width), nn.Linear(width, words)
        )

    def forward(self, tokens: Any) -> Any:
        return self.layers(self.words(tokens) + self.positions).flatten(0, 1)
