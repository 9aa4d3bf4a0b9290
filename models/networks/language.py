"""The Transformer as a causal language model."""

import math
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from models.networks.layers import xavier_linear
from models.networks.settings import Layers, MlpWidth, TransformerSettings, Width
from models.networks.transformer import Cache, Transformer
from utils.config import Fraction, Positive


class LanguageModelConfig(TransformerSettings):
    """The defaults are those of the One Billion Word recipe."""

    width: Width = 512
    layers: Layers = 6
    heads: Positive = 8
    mlp: MlpWidth = 2048
    activation: Literal["gelu", "relu"] = "relu"
    dropout: Fraction = 0.1
    logits_via_embedding: bool = False


class LanguageModel(nn.Module):
    def __init__(self, config: LanguageModelConfig, vocabulary: int, length: int) -> None:
        super().__init__()
        tied = config.logits_via_embedding
        # A tied table is stored as the output uses it, over sqrt(width), where it learns faster.
        self._gain = math.sqrt(config.width) if tied else 1.0
        self.embedding = nn.Embedding(vocabulary, config.width)
        nn.init.normal_(self.embedding.weight, std=1 / self._gain)
        self.transformer = Transformer(config, length)
        self.output = None if tied else xavier_linear(config.width, vocabulary)

    def features(
        self,
        inputs: Tensor,  # (B, length) int64
        segments: Tensor | None = None,
        positions: Tensor | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        h = self.embedding(inputs) * self._gain
        features: Tensor = self.transformer(
            h, causal=True, segments=segments, positions=positions, cache=cache
        )
        return features

    def logits(self, features: Tensor) -> Tensor:
        return self.output(features) if self.output else F.linear(features, self.embedding.weight)

    def forward(
        self, inputs: Tensor, segments: Tensor | None = None, positions: Tensor | None = None
    ) -> Tensor:  # (B, length, vocabulary)
        return self.logits(self.features(inputs, segments, positions))
