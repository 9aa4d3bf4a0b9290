"""The Transformer as a classifier of token sequences, in which 0 is padding."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.networks.layers import xavier_linear
from models.networks.settings import Layers, MlpWidth, TransformerSettings, Width
from models.networks.transformer import Transformer
from utils.config import Fraction, Positive


class SequenceClassifierConfig(TransformerSettings):
    """The defaults are Long Range Arena's for ListOps."""

    width: Width = 512
    layers: Layers = 4
    heads: Positive = 8
    mlp: MlpWidth = 1024
    activation: Literal["gelu", "relu"] = "relu"
    dropout: Fraction = 0.1
    pooling: Literal["first", "mean"] = "first"  # A learned vector in front, or the real tokens.


class SequenceClassifier(nn.Module):
    def __init__(
        self, config: SequenceClassifierConfig, vocabulary: int, length: int, classes: int
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, config.width)
        self.first = nn.Parameter(torch.zeros(config.width)) if config.pooling == "first" else None
        self.transformer = Transformer(config, length + 1)
        self.output = nn.Sequential(
            xavier_linear(config.width, config.mlp), nn.ReLU(), xavier_linear(config.mlp, classes)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        h, real = self.embedding(tokens), tokens != 0
        if self.first is None:
            h = self.transformer(h, real=real)
            pooled = (h * real[..., None]).sum(dim=1) / real.sum(dim=1, keepdim=True)
        else:
            h = torch.cat([self.first.expand(len(h), 1, -1), h], dim=1)
            pooled = self.transformer(h, real=F.pad(real, (1, 0), value=True))[:, 0]
        logits: Tensor = self.output(pooled)
        return logits
