"""PNG's scanlines: its five filters, samples of under a byte, and Adam7 interlacing."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from utils.jit import compiled, inlined, int32

Bytes = NDArray[np.uint8]
_ADAM7 = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)


@inlined
def _predict(kind: int, left: int, above: int, corner: int) -> int:
    if kind == 4:
        to_left, to_above, to_corner = above - corner, left - corner, left + above - 2 * corner
        to_left, to_above, to_corner = abs(to_left), abs(to_above), abs(to_corner)
        nearer = above if to_above <= to_corner else corner
        return left if to_left <= min(to_above, to_corner) else nearer
    return (left + above) >> 1 if kind == 3 else above if kind == 2 else left if kind == 1 else 0


@compiled
def unfilter(lines: Bytes, previous: Bytes, step: int) -> Bytes:
    """`lines` start with their filter's number. `previous` is the row above the first."""
    rows = np.zeros((len(lines) + 1, len(previous) + step), np.uint8)
    rows[0, step:] = previous
    for y in range(len(lines)):
        kind, line, row, over = lines[y, 0], lines[y, 1:], rows[y + 1], rows[y]
        here, above = row[step:], over[step:]
        for x in range(len(line)):
            guess = _predict(kind, int32(row[x]), int32(above[x]), int32(over[x]))
            here[x] = (line[x] + guess) & 255
    return rows[1:, step:]


@inlined
def _copy(source: Bytes, target: Bytes) -> None:
    """numba's own slice assignment is ten times slower."""
    for x in range(len(source)):
        target[x] = source[x]


@compiled
def refilter(rows: Bytes, previous: Bytes, step: int, kinds: tuple[int, int]) -> Bytes:
    """Give each row the filter in `range(*kinds)` that leaves the smallest values."""
    lines = np.empty((len(rows), len(previous) + 1), np.uint8)
    row, over = np.zeros(len(previous) + step, np.uint8), np.zeros(len(previous) + step, np.uint8)
    trial = np.empty(len(previous), np.uint8)
    row[step:] = previous
    for y in range(len(rows)):
        row, over = over, row
        here, above, least = row[step:], over[step:], -1
        _copy(rows[y], here)
        for kind in range(kinds[0], kinds[1]):
            cost = 0
            for x in range(len(trial)):
                guess = _predict(kind, int32(row[x]), int32(above[x]), int32(over[x]))
                trial[x] = (here[x] - guess) & 255
                cost += min(int32(trial[x]), 256 - int32(trial[x]))
            if least < 0 or cost < least:
                least, lines[y, 0] = cost, kind
                _copy(trial, lines[y, 1:])
    return lines


def spread_bits(rows: Bytes, depth: int, count: int) -> Bytes:
    """Rows of packed 1, 2 or 4-bit samples as `count` bytes each."""
    shifts = np.arange(8 - depth, -1, -depth, dtype=np.uint8)
    samples = (rows[..., None] >> shifts & (1 << depth) - 1).reshape(len(rows), -1)
    return samples[:, :count].astype(np.uint8)


def pack_bits(samples: Bytes, depth: int) -> Bytes:
    shifts = np.arange(8 - depth, -1, -depth, dtype=np.uint8)
    padded = np.pad(samples & (1 << depth) - 1, ((0, 0), (0, -samples.shape[1] % len(shifts))))
    packed: Bytes = (padded.reshape(len(samples), -1, len(shifts)) << shifts).sum(2, dtype=np.uint8)
    return packed


def passes(image: Bytes) -> Iterator[Bytes]:
    """Adam7's sub-images that are not empty, as views of (H, W, bytes per pixel)."""
    views = (image[top::down, left::across] for top, left, down, across in _ADAM7)
    return (view for view in views if view.size)
