"""Running (total, count) pairs, divided once at the end."""

import math
from collections.abc import Mapping
from typing import SupportsFloat


class Totals:
    def __init__(self) -> None:
        self.pairs: dict[str, tuple[float, float]] = {}

    def add(self, pairs: Mapping[str, tuple[SupportsFloat, SupportsFloat]]) -> None:
        for name, (total, count) in pairs.items():
            old_total, old_count = self.pairs.get(name, (0.0, 0.0))
            self.pairs[name] = (old_total + float(total), old_count + float(count))

    def means(self) -> dict[str, float]:
        return {name: t / count if count else math.nan for name, (t, count) in self.pairs.items()}


def standard_error(mean: float, mean_square: float, count: int) -> float:
    """Of a mean over independent examples."""
    variance = max(0.0, mean_square - mean * mean)
    return math.sqrt(variance / (count - 1)) if count > 1 else math.nan
