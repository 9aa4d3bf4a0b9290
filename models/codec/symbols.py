"""Coding a block of digits from parameters that are already integers."""

import numpy as np
from numpy.typing import NDArray

from models.codec.mixture import MEAN, SLOPE, WEIGHT, Alphabet, code_value, normalise
from models.codec.tables import exp
from utils.coding import rans
from utils.jit import compiled

MEAN_GRID = 64  # Means are in units of 1 / MEAN_GRID sample steps.
Steps = NDArray[np.float64]  # Whole numbers.


@compiled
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


@compiled
def code_mixtures(
    coder: rans.Coder,
    logits: Steps,
    means: Steps,
    log_scales: Steps,
    levels: int,
    digits: NDArray[np.int64],
) -> None:
    """Encode `digits`, or decode into them. The parameters are (units, components)."""
    alphabet = Alphabet(0, levels, np.empty(0, np.int32), np.empty(0, np.int32))
    mixture = np.empty((3, logits.shape[1]))
    for unit in range(len(logits)):
        for k in range(logits.shape[1]):
            mixture[WEIGHT, k] = logits[unit, k]
            mixture[MEAN, k] = means[unit, k] / MEAN_GRID
            mixture[SLOPE, k] = exp(-int(log_scales[unit, k]))
        normalise(mixture)
        digits[unit] = code_value(coder, mixture, alphabet, digits[unit])
