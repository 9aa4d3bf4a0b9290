"""What an example is: the one fact that data sources and models must agree on."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["image", "audio", "text", "array"]


@dataclass(frozen=True)
class Space:
    """Arrays of integers in [0, levels), channels last: (H, W, C) or (length, C)."""

    kind: Kind
    shape: tuple[int, ...]
    levels: int
    sample_rate: int = 0  # Of audio.
    alphabet: str = ""  # Of text: the symbol of each value. Empty for raw bytes.

    @property
    def channels(self) -> int:
        return self.shape[-1]

    @property
    def dims(self) -> int:
        return math.prod(self.shape)

    @property
    def positions(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def padding(self) -> int:
        """The value that fills out a short example: silence, or black."""
        return self.levels // 2 if self.kind == "audio" else 0

    def pad(self, values: NDArray[Any]) -> NDArray[np.int32]:
        """Fill out an example that is shorter than `shape` along any axis."""
        padded = np.full(self.shape, self.padding, np.int32)
        padded[tuple(map(slice, values.shape))] = values
        return padded

    def inside(self, extent: Sequence[int]) -> NDArray[np.bool_]:
        """Which values of a padded example are real."""
        real = np.zeros(self.shape, bool)
        real[tuple(map(slice, extent))] = True
        return real

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "shape": list(self.shape)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Space":
        fields: dict[str, Any] = stored | {"shape": tuple(stored["shape"])}
        return cls(**fields)
