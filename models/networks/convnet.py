"""The image classifier: convolutions to an embedding, and one linear layer from that."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from utils.config import Fraction, Positive, Section
from utils.errors import UserError

_SLOPE = 0.1


class ConvNetConfig(Section):
    widths: Annotated[
        tuple[Annotated[Positive, Field(le=4096)], ...], Field(min_length=1, max_length=8)
    ] = (32, 64, 128)
    embedding: Annotated[Positive, Field(le=16384)] = 64
    monochrome: bool = False  # See only shapes: no colour, brightness, contrast or polarity.
    dropout: Fraction = 0.0


def to_monochrome(images: Tensor) -> Tensor:
    """Each image along its own main colour axis, standardised, with the rarer tone bright.

    Plain grey would lose a figure that differs from its ground in hue alone.
    """
    pixels = (images - images.mean(dim=(2, 3), keepdim=True)).flatten(2)
    axes = pixels @ pixels.mT
    for _ in range(4):  # High powers of the covariance keep only its first eigenvector.
        axes = axes / (axes.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-12)
        axes = axes @ axes
    longest = axes.diagonal(dim1=1, dim2=2).argmax(dim=1)[:, None, None]
    shade = F.normalize(axes.take_along_dim(longest, dim=1), dim=2) @ pixels
    shade = shade * (shade.square().mean(dim=2, keepdim=True) + 1e-5).rsqrt()
    shade = torch.where(shade.pow(3).mean(dim=2, keepdim=True) < 0, -shade, shade)
    return torch.unflatten(shade, 2, images.shape[2:])


class ConvNet(nn.Module):
    def __init__(self, config: ConvNetConfig, size: int, classes: int) -> None:
        super().__init__()
        shrink = 2 ** len(config.widths)
        if size % shrink:
            raise UserError(
                f"images.size is {size}, but the network halves it {len(config.widths)} times. "
                f"Choose a multiple of {shrink}."
            )
        self._monochrome = config.monochrome
        layers: list[nn.Module] = []
        inputs = 3
        for width in config.widths:
            for _ in range(2):
                convolution = nn.Conv2d(inputs, width, 3, padding=1)
                layers += [convolution, nn.BatchNorm2d(width), nn.LeakyReLU(_SLOPE, inplace=True)]
                inputs = width
            layers.append(nn.MaxPool2d(2))
        self.embedder = nn.Sequential(
            *layers,
            nn.Flatten(),
            nn.Dropout(config.dropout),
            nn.Linear(inputs * (size // shrink) ** 2, config.embedding),
            nn.BatchNorm1d(config.embedding),
            nn.LeakyReLU(_SLOPE),
        )
        for layer in self.embedder:
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.kaiming_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
        self.output = nn.Linear(config.embedding, classes)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 3, H, W) in [0, 1] -> embeddings and logits."""
        with torch.autocast(images.device.type, enabled=False):
            x = to_monochrome(images).expand_as(images) if self._monochrome else 2 * images - 1
        embeddings = self.embedder(x.contiguous(memory_format=torch.channels_last))
        return embeddings, self.output(embeddings)
