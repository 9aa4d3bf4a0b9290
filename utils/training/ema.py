"""An exponential moving average of a model's parameters and buffers."""

import copy

import torch
from torch import Tensor, nn


class Average:
    """Holds the averaged copy in `model`, ready to evaluate."""

    def __init__(self, live: nn.Module, decay: float) -> None:
        self.model = copy.deepcopy(live).eval().requires_grad_(False)
        self._decay = decay
        pairs = list(
            zip(
                [*self.model.parameters(), *self.model.buffers()],
                [*live.parameters(), *live.buffers()],
                strict=True,
            )
        )
        self._averages = [average for average, _ in pairs if average.is_floating_point()]
        self._currents = [current for _, current in pairs if current.is_floating_point()]
        self._counters = [pair for pair in pairs if not pair[0].is_floating_point()]

    @torch.no_grad()
    def update(self, t: int, happened: Tensor) -> None:
        """Follow update t, unless it was skipped. The decay warms up, so the first weights fade."""
        weight = happened * (1 - min(self._decay, (1 + t) / (10 + t)))
        torch._foreach_lerp_(self._averages, self._currents, [weight] * len(self._averages))
        for average, current in self._counters:
            average.copy_(current)
