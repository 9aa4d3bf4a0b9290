"""A schedule that a policy chooses anew after each evaluation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from utils.randomness import generator
from utils.training.history import History
from utils.training.schedules import Schedule
from utils.tuning.controls import Interface

# All observations so far (rows, columns) -> the last row's logits (controls, multipliers).
Policy = Callable[[NDArray[np.float64]], NDArray[np.float64]]


def sample_actions(
    logits: NDArray[np.float64], rng: np.random.Generator, temperature: float = 1.0
) -> list[int]:
    """From softmax(logits / temperature), by the Gumbel trick. At 0 it takes the likeliest."""
    return list(map(int, (logits + temperature * rng.gumbel(size=logits.shape)).argmax(axis=1)))


@dataclass
class PolicySteering:
    """Its draws depend on the seed and the history alone, so a resumed run makes the same ones."""

    policy: Policy
    interface: Interface
    seed: int = 0
    temperature: float = 1.0

    def __call__(self, history: History, configured: dict[str, float] | None = None) -> Schedule:
        rows = self.interface.observe(history)
        if len(rows):
            rng = generator(self.seed, "policy", len(rows))
            actions = sample_actions(self.policy(rows), rng, self.temperature)
            values = self.interface.act(history, actions)
        else:
            values = self.interface.starts(configured)
        return lambda t: dict(values)
