"""The input, time and output layers that networks share."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from models.networks.settings import Ports

LayerT = TypeVar("LayerT", nn.Conv1d, nn.Conv2d, nn.Linear)


def zeroed(layer: LayerT) -> LayerT:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def xavier_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight)
    if bias:
        nn.init.normal_(layer.bias, std=1e-6)
    return layer


def select(features: Tensor, at: Tensor | None) -> Tensor:
    """(B, positions, F) -> (B, n, F)."""
    return features if at is None else features.take_along_dim(at[..., None], dim=1)


def sinusoids(values: Tensor, width: int) -> Tensor:
    """(...) -> (..., width). Computed in the input's own precision, which the codec relies on."""
    half = width // 2
    j = torch.arange(half, dtype=values.dtype, device=values.device)
    angles = values[..., None] * 10000.0 ** (-j / (half - 1))
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


class TimeEmbedding(nn.Module):
    """Ends in the SiLU that every block would otherwise apply for itself."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self._width = width
        self.layers = nn.Sequential(
            nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, 4 * width), nn.SiLU()
        )

    def forward(self, time: Tensor) -> Tensor:
        embedding: Tensor = self.layers(sinusoids(1000 * time, self._width))
        return embedding


class InputLayer(nn.Module):
    """Sees each value twice: as a number, and as a class with its own embedding."""

    def __init__(self, ports: Ports, width: int) -> None:
        super().__init__()
        space, quarter = ports.space, width // 4
        self._levels = space.levels
        convolution = nn.Conv2d if len(space.shape) == 3 else nn.Conv1d
        self.numbers = convolution(space.channels + ports.mask_channels, 3 * quarter, 3, padding=1)
        self.embedding = nn.Embedding(space.levels + (space.kind == "text"), quarter)
        self.classes = nn.Linear(space.channels * quarter, quarter)
        nn.init.normal_(self.embedding.weight, std=quarter**-0.5)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """(B, *spatial, C) -> (B, width, *spatial), stored channels last."""
        scaled = x.to(mask.dtype) * (2 / self._levels) - 1
        # bfloat16 would round a 16-bit sample to 8 bits before the network saw it.
        with torch.autocast(x.device.type, enabled=False):
            numbers = self.numbers(torch.cat([scaled, mask], dim=-1).movedim(-1, 1))
        classes = self.classes(self.embedding(x).flatten(-2))
        joined = torch.cat([numbers.movedim(1, -1).to(classes.dtype), classes], dim=-1)
        return joined.movedim(-1, 1)
