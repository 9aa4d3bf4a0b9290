"""Rounding float64 outputs to integers that every machine agrees on.

Machines differ in the last bits of a float64 network's outputs, by about 1e-15. That matters
only for an output that lies almost exactly between two grid points. The encoder lists those,
and both sides round them down instead, far from any boundary.
"""

import numpy as np
from numpy.typing import NDArray

from utils.coding import varints
from utils.errors import UserError
from utils.jit import brief

BAND = 2.0**-36  # In units of the network's outputs: about 1.5e-11.
_LARGEST = 2.0**40
Doubles = NDArray[np.float64]


@brief
def _round(steps: Doubles, gains: Doubles, band: float) -> tuple[Doubles, NDArray[np.int64], bool]:
    """Also returns which are close to a boundary, and whether all are finite."""
    rounded, close, count, finite = np.empty_like(steps), np.empty(len(steps), np.int64), 0, True
    for i in range(len(steps)):
        value = min(max(steps[i], -_LARGEST), _LARGEST)  # -inf marks an impossible digit.
        rounded[i] = np.floor(value + 0.5)
        if abs(value - rounded[i]) > 0.5 - band * gains[min(i, len(gains) - 1)]:
            close[count] = i
            count += 1
        finite &= steps[i] < np.inf
    return rounded, close[:count], finite


class Guard:
    """One stream's outputs are numbered in the order in which they pass through here."""

    def __init__(self, listed: list[int] | None = None) -> None:
        """A decoder's guard gets the encoder's list."""
        self._decoding = listed is not None
        self._listed = np.array(listed or [], np.int64)
        self._seen = 0

    def round(self, values: Doubles, gains: Doubles) -> Doubles:
        """To whole numbers. `gains`, one for all or one each, say how far errors may have grown."""
        steps = values.ravel()
        rounded, close, finite = _round(steps, gains.ravel(), BAND)
        if not finite:
            raise UserError("the model's outputs are not finite. Use an earlier checkpoint")
        if self._decoding and not len(self._listed):
            close = self._listed
        elif self._decoding:
            first, last = np.searchsorted(self._listed, (self._seen, self._seen + len(steps)))
            close = self._listed[first:last] - self._seen
        elif len(close):
            self._listed = np.concatenate([self._listed, close + self._seen])
        if len(close):
            rounded[close] = np.floor(np.clip(steps[close], -_LARGEST, _LARGEST))
        self._seen += len(steps)
        return rounded.reshape(values.shape)

    def pack(self) -> bytes:
        return varints.pack(len(self._listed), *np.diff(self._listed, prepend=0).tolist())

    @classmethod
    def unpack(cls, reader: varints.Reader) -> "Guard":
        gaps = [
            reader.number(1 << 40) for _ in range(reader.number(min(reader.remaining, 1 << 22)))
        ]
        return cls(np.cumsum(gaps, dtype=np.int64).tolist())
