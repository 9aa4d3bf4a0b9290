"""Range asymmetric numeral systems (Duda, 2013), a byte at a time.

A symbol is an interval [start, start + size) of [0, 2^precision), with precision at most 32.
The state starts at zero and stays below 2^56. rANS is a stack, so the encoder collects all
intervals and pushes them in reverse. A stream is then read from its first byte on, and a
decoder that has read it correctly ends with the state zero.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from utils.errors import DamageError
from utils.jit import compiled, inlined, int64

_STATE_BITS = 56
_REFILL_BELOW = 1 << (_STATE_BITS - 8)
_STATE, _READ, _SYMBOLS = range(3)


class Coder(NamedTuple):
    """One side of a stream. Code that serves both sides branches on `decoding`."""

    decoding: bool
    precision: int
    stream: NDArray[np.uint8]
    intervals: NDArray[np.uint32]  # (symbols, 2): start and size
    registers: NDArray[np.int64]


def encoder(symbols: int, precision: int) -> Coder:
    """An encoder with room for this many symbols."""
    intervals = np.empty((symbols, 2), np.uint32)
    return Coder(False, precision, np.empty(0, np.uint8), intervals, np.zeros(3, np.int64))


def decoder(stream: bytes, precision: int) -> Coder:
    data = np.frombuffer(stream, np.uint8).copy()
    return Coder(True, precision, data, np.empty((0, 2), np.uint32), np.zeros(3, np.int64))


@inlined
def peek(coder: Coder) -> int:
    """A point inside the next symbol's interval."""
    state, read = coder.registers[_STATE], coder.registers[_READ]
    while state < _REFILL_BELOW and read < len(coder.stream):
        state = state << 8 | coder.stream[read]
        read += 1
    coder.registers[_STATE], coder.registers[_READ] = state, read
    return int64(state & ((1 << coder.precision) - 1))


@inlined
def advance(coder: Coder, start: int, size: int) -> None:
    """Queue a symbol when encoding. When decoding, remove the one that `peek` pointed into."""
    if coder.decoding:
        state = coder.registers[_STATE]
        point = state & ((1 << coder.precision) - 1)
        coder.registers[_STATE] = size * (state >> coder.precision) + point - start
    else:
        count = coder.registers[_SYMBOLS]
        coder.intervals[count, 0], coder.intervals[count, 1] = start, size
        coder.registers[_SYMBOLS] = count + 1


@compiled
def _push_all(intervals: NDArray[np.uint32], precision: int) -> NDArray[np.uint8]:
    stream = np.empty(4 * len(intervals) + 8, np.uint8)
    at, state = len(stream), 0
    for index in range(len(intervals) - 1, -1, -1):
        start, size = int64(intervals[index, 0]), int64(intervals[index, 1])
        while state >= size << (_STATE_BITS - precision):
            at -= 1
            stream[at] = state & 255
            state >>= 8
        quotient = int64(np.uint64(state) // np.uint64(size))
        state = (quotient << precision) + state - quotient * size + start
    while state:
        at -= 1
        stream[at] = state & 255
        state >>= 8
    return stream[at:]


def finish(coder: Coder) -> bytes:
    """The encoder's stream. For a decoder, a check that its stream ended where it should."""
    if not coder.decoding:
        return _push_all(coder.intervals[: coder.registers[_SYMBOLS]], coder.precision).tobytes()
    if coder.registers[_STATE] or coder.registers[_READ] != len(coder.stream):
        raise DamageError("its coded stream does not match the model")
    return b""
