"""Every evaluated metric of a run, by mode and step. Checkpoints carry it."""

import math
from collections.abc import Mapping

Series = list[tuple[int, float]]


class History:
    def __init__(self) -> None:
        self._modes: dict[str, dict[str, Series]] = {}

    def append(self, mode: str, metric: str, step: int, value: float) -> None:
        self._modes.setdefault(mode, {}).setdefault(metric, []).append((step, float(value)))

    def append_all(self, mode: str, step: int, values: Mapping[str, float]) -> None:
        """A known metric that is absent, as after steps that were all skipped, gets NaN."""
        for metric, value in (
            dict.fromkeys(self._modes.get(mode, {}), math.nan) | dict(values)
        ).items():
            self.append(mode, metric, step, value)

    def get(self, mode: str, metric: str) -> Series:
        """A copy of the (step, value) pairs; empty if there are none."""
        return list(self._modes.get(mode, {}).get(metric, []))

    def modes(self) -> list[str]:
        return sorted(self._modes)

    def metrics(self, mode: str) -> list[str]:
        return sorted(self._modes.get(mode, {}))

    def values(
        self, mode: str, metric: str, bounds: tuple[float, float] = (-math.inf, math.inf)
    ) -> list[float]:
        """The series without its steps, clipped. One NaN turns all of it into zeros."""
        values = [value for _, value in self.get(mode, metric)]
        if any(map(math.isnan, values)):
            return [0.0] * len(values)
        return [min(max(value, bounds[0]), bounds[1]) for value in values]

    def state_dict(self) -> dict[str, dict[str, Series]]:
        return {m: {name: self.get(m, name) for name in self.metrics(m)} for m in self.modes()}

    def load_state_dict(self, state: dict[str, dict[str, Series]]) -> None:
        self._modes = {
            mode: {name: list(series) for name, series in metrics.items()}
            for mode, metrics in state.items()
        }
