"""Running estimates of the loss components L_g, from which step budgets are planned."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

MOMENTUM = 0.95


class KlTracker:
    """L_g is the cost of generating one unit at global step g, in bits per dimension."""

    def __init__(self, stages: int, units: int, levels: int, kept: int = 50) -> None:
        self._stages, self._kept = stages, kept
        self.values = np.full(stages * units, math.log2(levels) / (stages * units))
        self.visited = np.zeros(stages * units, bool)
        self.history: list[tuple[int, torch.Tensor]] = []  # (training step, components)

    def update(self, steps: Sequence[int], components: Sequence[float]) -> None:
        # One after another: a scatter would lose all but one of a repeated step.
        for g, component in zip(steps, components, strict=True):
            old = self.values[g] if self.visited[g] else component
            self.values[g] = MOMENTUM * old + (1 - MOMENTUM) * component
            self.visited[g] = True

    def components(self) -> NDArray[np.float64]:
        """(stages, units), interpolated over the steps that training has not yet visited."""
        values = self.values.reshape(self._stages, -1).copy()
        for row, visited in zip(values, self.visited.reshape(self._stages, -1), strict=True):
            if visited.any():
                row[:] = np.interp(np.arange(len(row)), np.flatnonzero(visited), row[visited])
        return values

    def remember(self, step: int) -> None:
        self.history.append((step, torch.from_numpy(self.components()).float()))
        del self.history[: -self._kept]

    def state_dict(self) -> dict[str, Any]:
        return {
            "values": torch.tensor(self.values),
            "visited": torch.tensor(self.visited),
            "history": list(self.history),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["values"].shape == self.values.shape:  # Else the examples have changed size.
            self.values = state["values"].numpy().copy()
            self.visited = state["visited"].numpy().copy()
            self.history = list(state["history"])
