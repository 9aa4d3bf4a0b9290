"""Coding a block of digits from parameters that are already integers."""

import numpy as np
from numpy.typing import NDArray

from models.codec.mixture import MEAN, SLOPE, WEIGHT, Alphabet, code_value, normalise
from models.codec.tables import exp
from utils.coding import rans
from utils.jit import brief

MEAN_GRID = 64  # Means are in units of 1 / MEAN_GRID sample steps.
Steps = NDArray[np.float64]  # Whole numbers.


@brief
def code_categorical(coder: rans.Coder, logits: Steps, digits: NDArray[np.int64]) -> None:
    """Encode `digits`, or decode into them. Every digit has a frequency of at least one."""
    count = logits.shape[1]
    below = np.zeros(count + 1)
    for unit in range(len(logits)):
        top = logits[unit].max()
        for d in range(count):
            below[d + 1] = below[d] + exp(-abs(int(logits[unit, d] - top)))
        scale = ((1 << coder.precision) - count) / below[count]
        low, high = digits[unit], digits[unit] + 1
        if coder.decoding:
            point, low, high = rans.peek(coder), 0, count
            while high - low > 1:
                middle = (low + high) >> 1
                if int(below[middle] * scale) + middle <= point:
                    low = middle
                else:
                    high = middle
            digits[unit] = low
        start = int(below[low] * scale) + low
        end = 1 << coder.precision if high == count else int(below[high] * scale) + high
        rans.advance(coder, start, end - start)


@brief
def code_mixtures(coder: rans.Coder, rows: Steps, levels: int, digits: NDArray[np.int64]) -> None:
    """Encode `digits`, or decode into them. Each has a row of logits, means and log-scales."""
    alphabet = Alphabet(0, levels, np.empty(0, np.int32), np.empty(0, np.int32))
    count = rows.shape[1] // 3
    mixture = np.empty((3, count))
    for unit in range(len(rows)):
        for k in range(count):
            mixture[WEIGHT, k] = rows[unit, k]
            mixture[MEAN, k] = rows[unit, count + k] / MEAN_GRID
            mixture[SLOPE, k] = exp(-int(rows[unit, 2 * count + k]))
        normalise(mixture)
        digits[unit] = code_value(coder, mixture, alphabet, digits[unit])
