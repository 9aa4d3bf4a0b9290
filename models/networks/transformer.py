"""The one Transformer: pre-LayerNorm, with optional causal and segment masks and a cache."""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.networks.layers import select, sinusoids, xavier_linear
from models.networks.settings import Ports, TransformerConfig, TransformerSettings
from utils.diagnostics.residuals import ResidualSum
from utils.errors import UserError


@dataclass
class Cache:
    """Each layer's keys and values so far, for decoding a few tokens at a time."""

    capacity: int
    length: int = 0
    layers: dict[int, Tensor] = field(default_factory=dict)

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        batch, heads, count, width = keys.shape
        if layer not in self.layers:
            self.layers[layer] = keys.new_empty(2, batch, heads, self.capacity, width)
        stored = self.layers[layer]
        stored.narrow(3, self.length, count).copy_(torch.stack([keys, values]))
        keys, values = stored.narrow(3, 0, self.length + count).unbind()
        return keys, values


@dataclass
class _Context:
    """What all layers of one call share."""

    allowed: Tensor | None  # (B or 1, 1, queries, keys)
    causal: bool  # When `allowed` is None.
    rotation: tuple[Tensor, Tensor] | None
    cache: Cache | None


def _rotation(places: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """What multiplies each feature, and what multiplies its partner in the other half."""
    sin, cos = sinusoids(places, width)[:, None].chunk(2, dim=-1)
    return torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)


def _rotate(x: Tensor, own: Tensor, partner: Tensor) -> Tensor:
    return x * own.to(x.dtype) + x.roll(x.shape[-1] // 2, dims=-1) * partner.to(x.dtype)


class Layer(nn.Module):
    def __init__(self, config: TransformerSettings, number: int) -> None:
        super().__init__()
        self._heads, self._number, width = config.heads, number, config.width
        self._drop_attention = config.drop_attention
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv = xavier_linear(width, 3 * width, bias=False)
        self.merge = xavier_linear(width, width, bias=False)
        self.dropout = nn.Dropout(config.dropout)
        self.add_attention, self.add_mlp = ResidualSum(), ResidualSum()
        self.mlp = nn.Sequential(
            xavier_linear(width, config.mlp),
            nn.GELU() if config.activation == "gelu" else nn.ReLU(),
            self.dropout,
            xavier_linear(config.mlp, width),
        )

    def forward(self, h: Tensor, context: _Context) -> Tensor:
        qkv = self.qkv(self.attention_norm(h)).unflatten(-1, (3, self._heads, -1))
        pair, values = qkv.permute(2, 0, 3, 1, 4).split(2)  # Of (B, heads, length, width).
        queries, keys = (_rotate(pair, *context.rotation) if context.rotation else pair).unbind()
        values = values.squeeze(0)
        if context.cache:
            keys, values = context.cache.extend(self._number, keys, values)
        chance = self.dropout.p if self.training and self._drop_attention else 0.0
        attended = F.scaled_dot_product_attention(
            queries, keys, values, context.allowed, chance, is_causal=context.causal
        )
        h = self.add_attention(h, self.dropout(self.merge(attended.transpose(1, 2).flatten(2))))
        result: Tensor = self.add_mlp(h, self.dropout(self.mlp(self.mlp_norm(h))))
        return result


class Transformer(nn.Module):
    """Embeddings in, normalised features out: (B, length, width)."""

    def __init__(self, config: TransformerSettings, length: int) -> None:
        """Only learned positions are limited to `length`."""
        super().__init__()
        self._config = config
        self.places = nn.Embedding(length, config.width) if config.positions == "learned" else None
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(config, number) for number in range(config.layers))
        self.norm = nn.LayerNorm(config.width)

    def forward(
        self,
        h: Tensor,
        *,
        causal: bool = False,
        segments: Tensor | None = None,  # (B, length): attention stays within equal numbers
        real: Tensor | None = None,  # (B, length) bool: nothing attends to the rest
        positions: Tensor | None = None,  # (B, length); by default they count up
        cache: Cache | None = None,
    ) -> Tensor:
        config, past = self._config, cache.length if cache else 0
        if cache and (segments is not None or real is not None or not causal):
            raise ValueError("A cache needs causal attention within one segment.")
        steps = torch.arange(past + h.shape[1], device=h.device)
        allowed = (
            None if segments is None else segments[:, None, :, None] == segments[:, None, None]
        )
        if real is not None:
            allowed = real[:, None, None] if allowed is None else allowed & real[:, None, None]
        # The newest token alone may see everything, and needs no mask.
        causal = causal and h.shape[1] > 1
        if causal and (past or allowed is not None):
            earlier = (steps <= steps[past:, None])[None, None]
            allowed = earlier if allowed is None else allowed & earlier
        numbers = steps[None, past:] if positions is None else positions
        places, rotation = numbers.to(self.norm.weight.dtype), None
        if self.places:
            h = h + self.places(numbers)
        elif config.positions == "rotary":
            rotation = _rotation(places, config.width // config.heads)
        else:
            h = h + sinusoids(places, config.width)
        context = _Context(allowed, causal and allowed is None, rotation, cache)
        h = self.dropout(h)
        for layer in self.layers:
            h = layer(h, context)
        if cache:
            cache.length = len(steps)
        features: Tensor = self.norm(h)
        return features


class TransformerDenoiser(nn.Module):
    """The Transformer as an ARDM network, with a token for each position. It ignores time."""

    def __init__(self, config: TransformerConfig, ports: Ports) -> None:
        super().__init__()
        space = ports.space
        if ports.causal and space.channels > 1:
            raise UserError(
                "A left-to-right transformer reads one channel. Use model.order=random."
            )
        self._causal, self._classes = ports.causal, space.levels + 1  # The last class is "hidden".
        self.embedding = nn.Embedding(space.channels * self._classes, config.width)
        # Plain text shows its mask through the hidden class alone.
        implied = space.kind == "text" and ports.mask_channels == 1
        self.mask = None if implied else nn.Linear(ports.mask_channels, config.width)
        taps = config.neighbours * (1 if ports.causal else 2) + 1
        self.neighbours = nn.Linear(taps * config.width, config.width) if taps > 1 else None
        self._padding = (0, 0, config.neighbours, 0 if ports.causal else config.neighbours)
        self.transformer = Transformer(config, space.positions)
        self.output = xavier_linear(config.width, ports.outputs)

    def forward(self, x: Tensor, mask: Tensor, time: Tensor, at: Tensor | None) -> Tensor:
        x, mask = x.flatten(1, -2), mask.flatten(1, -2)
        if self._causal:  # Each position reads the one before it.
            x = F.pad(x[:, :-1], (0, 0, 1, 0), value=self._classes - 1)
            mask = F.pad(mask[:, :-1], (0, 0, 1, 0))
        h = self.embedding(x + self._classes * torch.arange(x.shape[2], device=x.device)).sum(dim=2)
        if self.mask:
            h = h + self.mask(mask)
        if self.neighbours:
            padded, length = F.pad(h, self._padding), h.shape[1]
            taps = [padded[:, k : k + length] for k in range(padded.shape[1] - length + 1)]
            h = h + self.neighbours(torch.cat(taps, dim=-1))
        outputs: Tensor = self.output(select(self.transformer(h, causal=self._causal), at))
        return outputs
