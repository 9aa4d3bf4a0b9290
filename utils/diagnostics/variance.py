"""Running estimates of how much each parameter's gradient and update vary from step to step."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class Variances:
    def __init__(self, model: nn.Module, beta: float) -> None:
        self._parameters = {n: p for n, p in model.named_parameters() if p.requires_grad}
        self._beta = beta
        # The averages of g, g^2, u and u^2. They start at zero, and are not corrected for that.
        self.averages = {n: p.new_zeros(4, *p.shape) for n, p in self._parameters.items()}

    @contextmanager
    def around_update(self, happens: Tensor) -> Iterator[None]:
        before = [parameter.detach().clone() for parameter in self._parameters.values()]
        yield
        with torch.no_grad():
            for (name, new), old in zip(self._parameters.items(), before, strict=True):
                g, u = torch.zeros_like(new) if new.grad is None else new.grad, new - old
                average = self.averages[name]
                moved = average.lerp(torch.stack([g, g * g, u, u * u]), 1 - self._beta)
                torch.where(happens, moved, average, out=average)

    def report(self) -> dict[str, dict[str, float]]:
        found = {}
        for name, (g, g_squared, u, u_squared) in self.averages.items():
            norm, spread = (
                self._parameters[name].detach().norm().item(),
                (u_squared - u * u).sum().item(),
            )
            found[name] = {
                "grad_var": (g_squared - g * g).sum().item(),
                "update_var": spread,
                "param_norm": norm,
                "update_ratio": spread / norm if norm else math.nan,
            }
        keys = next(iter(found.values()))
        return {key: {name: figures[key] for name, figures in found.items()} for key in keys}

    def load(self, averages: dict[str, Tensor] | None) -> None:
        """Without any, as when they were off until now, start again from zero."""
        for name, average in self.averages.items():
            average.copy_(averages[name]) if averages else average.zero_()
