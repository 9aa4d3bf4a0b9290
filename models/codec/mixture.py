"""Coding one value under a mixture of logistics, without a table over its alphabet.

A mixture is a (3, components) float64 array: weights that sum to one, means, inverse scales.
An alphabet is `count` values: those listed in `levels`, or all from `low` on if that is empty.
Each value owns the mass up to halfway to its neighbours, and a frequency of at least one.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.codec.tables import exp, sigmoid
from utils.coding import rans
from utils.jit import inlined

WEIGHT, MEAN, SLOPE = range(3)
Mixture = NDArray[np.float64]
_LOG_PER_BIT = math.log(2) / 2**52
FAR = 1e30  # The outer edges of the end values.


class Alphabet(NamedTuple):
    low: int
    count: int  # type: ignore[assignment]
    levels: NDArray[np.int32]
    nearest: NDArray[np.int32]  # With `levels`: the index for each value from `low` on.


@inlined
def normalise(mixture: Mixture) -> None:
    """Turn the first row from logits, in steps of the log grid, into weights."""
    top, total = mixture[WEIGHT, 0], 0.0
    for k in range(mixture.shape[1]):
        top = max(top, mixture[WEIGHT, k])
    for k in range(mixture.shape[1]):
        mixture[WEIGHT, k] = exp(-abs(int(mixture[WEIGHT, k] - top)))
        total += mixture[WEIGHT, k]
    share = 1.0 / total
    for k in range(mixture.shape[1]):
        mixture[WEIGHT, k] *= share


@inlined
def index_of(alphabet: Alphabet, value: int) -> int:
    if len(alphabet.levels):
        return int(alphabet.nearest[min(max(value - alphabet.low, 0), len(alphabet.nearest) - 1)])
    return min(max(value - alphabet.low, 0), alphabet.count - 1)


@inlined
def edge(alphabet: Alphabet, index: int) -> float:
    """The border between the values at `index - 1` and `index`."""
    if index <= 0 or index >= alphabet.count:
        return -FAR if index <= 0 else FAR
    if len(alphabet.levels):
        return 0.5 * float(alphabet.levels[index - 1] + alphabet.levels[index])
    return alphabet.low + index - 0.5


@inlined
def _start(mixture: Mixture, alphabet: Alphabet, index: int, precision: int) -> int:
    if index <= 0 or index >= alphabet.count:
        return 0 if index <= 0 else 1 << precision
    border, below = edge(alphabet, index), 0.0
    for k in range(mixture.shape[1]):
        below += mixture[WEIGHT, k] * sigmoid((border - mixture[MEAN, k]) * mixture[SLOPE, k])
    return int(below * ((1 << precision) - alphabet.count)) + index


@inlined
def _guess(mixture: Mixture, share: float) -> int:
    """Where to start searching. The answer does not depend on it, so it may be rough."""
    mean = slope = 0.0
    for k in range(mixture.shape[1]):
        mean += mixture[WEIGHT, k] * mixture[MEAN, k]
        slope += mixture[WEIGHT, k] * mixture[SLOPE, k]
    # A float's bits, read as an integer, rise almost as its logarithm does.
    logit = np.float64(share).view(np.int64) - np.float64(1.0 - share).view(np.int64)
    guess = mean + float(logit) * (_LOG_PER_BIT / slope)
    return math.floor(min(max(guess, -1e9), 1e9) + 0.5)


@inlined
def code_value(coder: rans.Coder, mixture: Mixture, alphabet: Alphabet, value: int) -> int:
    """Encode `value`, or ignore it and decode one. Returns the value."""
    if alphabet.count == 1:
        return alphabet.low
    precision, point = coder.precision, 0
    if coder.decoding:
        point = rans.peek(coder)
        value = _guess(mixture, (point + 0.5) / (1 << precision))
    low = index_of(alphabet, value)
    high = low + 1
    start, end = (
        _start(mixture, alphabet, low, precision),
        _start(mixture, alphabet, high, precision),
    )
    stride = 1
    while coder.decoding and not (start <= point < end and high - low == 1):
        # Gallop until the point lies between the two ends, then bisect.
        if point < start:
            high, end, probe = low, start, max(low - stride, 0)
        elif point >= end:
            low, start, probe = high, end, min(high + stride, alphabet.count)
        else:
            probe = (low + high) >> 1
        found = _start(mixture, alphabet, probe, precision)
        if probe < low or (probe < high and found <= point):
            low, start = probe, found
        else:
            high, end = probe, found
        stride *= 2
    rans.advance(coder, start, end - start)
    return int(alphabet.levels[low]) if len(alphabet.levels) else alphabet.low + low
