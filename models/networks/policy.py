"""The tuning policy: a causal Transformer over observations, with action and value heads."""

from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from models.networks.layers import zeroed
from models.networks.settings import Layers, MlpWidth, TransformerSettings, Width
from models.networks.transformer import Transformer
from utils.config import Positive
from utils.errors import UserError
from utils.tuning.controls import Interface


class PolicyConfig(TransformerSettings):
    width: Width = 64
    layers: Layers = 1
    heads: Positive = 2
    mlp: MlpWidth = 128
    vocabulary: Annotated[Positive, Field(ge=2, le=4096)] | None = None  # Serialises observations.
    digits: Annotated[Positive, Field(le=4)] = 2


def serialise(values: Tensor, bounds: tuple[float, float], vocabulary: int, digits: int) -> Tensor:
    """(...) -> (..., digits) in base `vocabulary`, most significant first."""
    levels, (low, high) = vocabulary**digits, bounds
    numbers = (levels * (values - low) / (high - low)).long().clamp(0, levels - 1)
    places = vocabulary ** torch.arange(digits - 1, -1, -1, device=values.device)
    result: Tensor = numbers[..., None] // places % vocabulary
    return result


class PolicyNetwork(nn.Module):
    def __init__(self, config: PolicyConfig, interface: Interface) -> None:
        super().__init__()
        self.config, self.interface = config, interface
        choices, self._controls = len(interface.multipliers), len(interface.controls)
        if config.positions == "learned":
            raise UserError("A policy must steer runs of any length. Leave out model.positions.")
        if config.vocabulary and config.vocabulary < choices:
            raise UserError(
                f"model.vocabulary must be at least {choices}, one for each multiplier."
            )
        self.input = (
            nn.Embedding(config.vocabulary, config.width)
            if config.vocabulary
            else nn.Linear(interface.columns, config.width)
        )
        self.transformer = Transformer(config, length=0)
        per_token = choices * (1 if config.vocabulary else self._controls)
        self.actions = zeroed(nn.Linear(config.width, per_token))
        self.value = zeroed(nn.Linear(config.width, 1))

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """(B, rows, columns) -> logits (B, rows, controls, multipliers) and values (B, rows)."""
        config, (low, high) = self.config, self.interface.range
        if config.vocabulary:
            symbols = serialise(observations, (low, high), config.vocabulary, config.digits)
            tokens = F.pad(symbols.flatten(2), (0, self._controls))  # A slot for each control.
            h = self.transformer(self.input(tokens.flatten(1)), causal=True)
            h = h.unflatten(1, tokens.shape[1:])[:, :, -self._controls :]
        else:
            scaled = 8 * ((observations - low) / (high - low) - 0.5)
            h = self.transformer(self.input(scaled), causal=True)[:, :, None]
        logits = self.actions(h).reshape(*h.shape[:2], self._controls, -1)
        return logits, self.value(h[:, :, 0])[..., 0]

    @torch.no_grad()
    def advise(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """The logits after the last of these observations."""
        logits, _ = self(torch.from_numpy(rows).to(self.value.weight)[None])
        return np.asarray(logits[0, -1].cpu().numpy(), np.float64)
