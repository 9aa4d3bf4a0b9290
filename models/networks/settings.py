"""Each network's settings, by name. Importing them does not import torch.

A network maps `(x, mask, time, at)` to outputs:

    x      (B, *spatial, C) int64: the values, with hidden ones replaced
    mask   (B, *spatial, mask_channels) float: 1 where known, then a one-hot stage if upscaling
    time   (B,) float in [0, 1): the share of all steps that is done
    at     (B, n) int64 flat positions to predict, or None for all of them
    ->     (B, n, outputs)
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from utils.config import Fraction, Natural, Positive, Section
from utils.errors import UserError
from utils.space import Space

if TYPE_CHECKING:
    from torch import nn

Width = Annotated[Positive, Field(multiple_of=8, le=16384)]
Layers = Annotated[Positive, Field(le=256)]
MlpWidth = Annotated[Positive, Field(le=65536)]
Depth = Annotated[Natural, Field(le=256)]


@dataclass(frozen=True)
class Ports:
    """The sizes that a network is built to fit."""

    space: Space
    mask_channels: int
    outputs: int  # Per position.
    causal: bool = False  # The output for a value must depend on earlier values alone.
    whole_pixels: bool = False  # A pixel's channels are hidden together.

    def require_axes(self, axes: int, network: str) -> None:
        if len(self.space.shape) - 1 != axes:
            other = "unet" if axes == 1 else "dilated_conv"
            raise UserError(
                f"The {network} network cannot read examples of shape {self.space.shape}. "
                f"Set model.network='{{name: {other}}}'."
            )


class NetworkConfig(Section):
    name: str
    can_be_causal: ClassVar[bool] = False
    is_local: ClassVar[bool] = False  # It runs only at the positions that are asked for.

    @property
    def places_mixture(self) -> bool:
        """Whether its outputs are a logistic mixture's final means and scales."""
        return False

    def build(self, ports: Ports) -> "nn.Module":
        raise NotImplementedError


class UNetConfig(NetworkConfig):
    """The defaults are the paper's. Each further width adds a level at half the resolution."""

    widths: Annotated[tuple[Width, ...], Field(min_length=1, max_length=8)] = (256,)
    blocks: tuple[Depth, ...] = (32,)
    attention: bool = True
    output_kernel: Annotated[Positive, Field(le=3)] = 3
    dropout: Fraction = 0.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.widths) != len(self.blocks):
            raise ValueError("model.network.widths and .blocks need one entry each per level.")
        if self.output_kernel == 2:
            raise ValueError("model.network.output_kernel must be 1 or 3.")
        return self

    def build(self, ports: Ports) -> "nn.Module":
        from models.networks.unet import UNet

        return UNet(self, ports)


class DilatedConvConfig(NetworkConfig):
    """The defaults are the paper's."""

    width: Width = 256
    blocks: Annotated[Positive, Field(le=256)] = 36
    dilation_cycle: Annotated[Positive, Field(le=16)] = 12
    # Not in the paper: see and predict samples relative to the known ones around them.
    anchored: bool = False

    @property
    def places_mixture(self) -> bool:
        return self.anchored

    def build(self, ports: Ports) -> "nn.Module":
        from models.networks.dilated_conv import DilatedConv

        return DilatedConv(self, ports)


class TransformerSettings(Section):
    """What every use of the Transformer shares. The defaults are the ARDM paper's."""

    width: Width = 768
    layers: Layers = 12
    heads: Positive = 12
    mlp: MlpWidth = 3072
    activation: Literal["gelu", "relu"] = "gelu"
    positions: Literal["sinusoidal", "rotary", "learned"] = "sinusoidal"
    dropout: Fraction = 0.0
    drop_attention: bool = True  # Off, attention can use a fused kernel on a CPU too.

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % (4 * self.heads):
            raise ValueError("A Transformer's width must be a multiple of 4 times its heads.")
        return self


class TransformerConfig(NetworkConfig, TransformerSettings):
    # A convolution over this many embeddings each way spares a short run learning adjacency.
    neighbours: Annotated[Natural, Field(le=32)] = 0
    can_be_causal = True

    def build(self, ports: Ports) -> "nn.Module":
        from models.networks.transformer import TransformerDenoiser

        return TransformerDenoiser(self, ports)


class WindowConfig(NetworkConfig):
    radius: Annotated[Positive, Field(ge=2, le=64)] = 3
    width: Annotated[Positive, Field(multiple_of=16, le=512)] = 64
    depth: Annotated[Positive, Field(le=8)] = 2
    can_be_causal = is_local = True

    @property
    def places_mixture(self) -> bool:
        return True

    def build(self, ports: Ports) -> "nn.Module":
        from models.networks.window import WindowNetwork

        return WindowNetwork(self, ports)


class KrigingConfig(NetworkConfig):
    neighbours: Annotated[Positive, Field(multiple_of=2, le=48)] = 16
    width: Width = 128
    depth: Annotated[Positive, Field(le=16)] = 1  # Layers on each side of the solve.
    is_local = True

    @property
    def places_mixture(self) -> bool:
        return True

    def build(self, ports: Ports) -> "nn.Module":
        from models.networks.kriging import KrigingNetwork

        return KrigingNetwork(self, ports)


NETWORKS: dict[str, type[NetworkConfig]] = {
    "unet": UNetConfig,
    "dilated_conv": DilatedConvConfig,
    "transformer": TransformerConfig,
    "window": WindowConfig,
    "kriging": KrigingConfig,
}
