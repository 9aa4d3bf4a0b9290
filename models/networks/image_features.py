"""What a causal window network sees of the pixels before a value.

Training and the file compressor both call this code. Features are integers, 64 to one unit.
The planes R, G - R and B - G are each centred on the nearest neighbours and divided by their
local spread; a grey image has only the first. The centre and spread are the value's anchor:
the network predicts in those terms.
"""

import numpy as np
from numpy.typing import NDArray

from utils.jit import compiled, float32, inlined, inner

Floats = NDArray[np.float32]
Image = NDArray[np.int32]  # (H, W, 1 or 3)
Offsets = NDArray[np.int64]  # (neighbours, 2): dy, dx

UNIT, LIMIT = 64, 1023
LOG_SCALE_RANGE = (-7, 5)  # Of a window network's components, relative to the local spread.
_NEAREST = 10  # The neighbours that measure the spread.
# A row starts with a constant, five features per plane, nine of position and six of this pixel.
_PLANES, _POSITION, _OWN, _WINDOW = 1, 16, 25, 31


def causal_offsets(radius: int) -> Offsets:
    """The earlier pixels in a disc, nearest first: W, N, NW, NE and so on."""
    disc = [
        (dy * dy + dx * dx, abs(dy), dx, dy)
        for dy in range(-radius, 1)
        for dx in range(-radius, radius + 1)
        if (dy, dx) < (0, 0) and dy * dy + dx * dx <= radius * (radius + 1) + 1
    ]
    return np.array([(dy, dx) for _, _, dx, dy in sorted(disc)], np.int64)


def feature_count(radius: int) -> int:
    return -(-(_WINDOW + 3 * len(causal_offsets(radius))) // 8) * 8


@inlined
def on_grid(feature: float) -> float:
    steps: float = np.floor(float32(feature) * float32(UNIT) + float32(0.5))
    return min(max(steps, float32(-LIMIT)), float32(LIMIT))


@inlined
def _gather(image: Image, y: int, x: int, offsets: Offsets, top: int, window: Floats) -> None:
    """The neighbours' planes. Outside the image, the nearest coded pixel stands in."""
    _, width, channels = image.shape
    count, flat = len(offsets), image.flat
    green, blue = channels // 2, channels - 1
    reach = offsets[-1, 1] - offsets[-1, 0]  # At least the radius.
    inside = y >= reach and reach <= x < width - reach
    for j in range(count):
        row, column = y + offsets[j, 0], x + offsets[j, 1]
        if not inside:
            row, column = max(row, 0), min(max(column, 0), width - 1)
            if row == y and column >= x:
                row, column = (y - 1, x) if y else (0, x - 1)
            if column < 0:
                window[j], window[count + j], window[2 * count + j] = top // 2, 0, 0
                continue
        at = (row * width + column) * channels
        r, g, b = flat[np.uint64(at)], flat[np.uint64(at + green)], flat[np.uint64(at + blue)]
        window[j], window[np.uint64(count + j)], window[np.uint64(2 * count + j)] = r, g - r, b - g


@inner
def describe_pixel(
    image: Image, y: int, x: int, offsets: Offsets, top: int, row: Floats, anchors: Floats
) -> None:
    """Fill the first channel's row, and `anchors` with each plane's centre and spread."""
    count, one = len(offsets), float32(1)
    _gather(image, y, x, offsets, top, row[_WINDOW:])
    step = float32(256 / max(top + 1, 256))  # Brightness is judged on an 8-bit scale.
    level = float32(0)
    for plane in range(3):
        window = row[_WINDOW + plane * count : _WINDOW + (plane + 1) * count]
        centre = (float32(3) * (window[0] + window[1]) + window[2] + window[3]) / float32(8)
        deviation = float32(0)
        for j in range(_NEAREST):
            deviation += abs(window[j] - centre)
        spread = deviation * float32(1 / _NEAREST) + float32(0.5)
        scale = one / spread
        for j in range(count):
            window[j] = on_grid((window[j] - centre) * scale)
        anchors[2 * plane], anchors[2 * plane + 1] = centre, spread
        level += centre
        about = row[_PLANES + 5 * plane :]
        about[0] = on_grid(float32(2) * np.sqrt(np.sqrt(spread * step)) - float32(3))
        about[1] = on_grid(scale)
        about[2] = on_grid(centre * step * float32(1 / 64) - float32(0 if plane else 2))
        # Values pile up where the sensor clips.
        about[3] = on_grid(max(float32(2) - level * scale, float32(0)))
        about[4] = on_grid(max(float32(2) - (float32(top) - level) * scale, float32(0)))
    row[0] = UNIT
    # Borders, then the phases that colour mosaics, subsampling and JPEG blocks leave behind.
    flags = (y == 0, x == 0, x == image.shape[1] - 1, min(x, y) < 2, x & 7 == 0, y & 7 == 0)
    for j in range(6):
        row[_POSITION + j] = UNIT * flags[j]
    phases = (x & 1, y & 1, (x ^ y) & 1)
    for j in range(3):
        row[_POSITION + 6 + j] = UNIT * phases[j] - UNIT // 2
    for j in range(_OWN, _WINDOW):
        row[j] = 0
    for j in range(_WINDOW + 3 * count, len(row)):
        row[j] = 0


@inlined
def add_channel(
    image: Image, y: int, x: int, channel: int, earlier: Floats, row: Floats, anchors: Floats
) -> None:
    """Make a later channel's row from the one before, now that its value is known."""
    for j in range(len(row)):
        row[j] = earlier[j]
    known = float32(image[y, x, channel - 1])
    error = known - anchors[2 * channel - 2]
    own = row[_OWN + 3 * (channel - 1) :]
    own[0] = on_grid(error / anchors[2 * channel - 1])
    own[1] = abs(own[0])
    own[2] = on_grid(error / anchors[2 * channel + 1] * float32(0.5))
    anchors[2 * channel] += known  # From a difference of channels to the channel itself.


@compiled
def describe_positions(
    images: NDArray[np.int32], at: NDArray[np.int64], offsets: Offsets, top: int, features: int
) -> tuple[Floats, Floats]:
    """For training: rows (C, B, n, features) and anchors (B, n, 6) at these flat positions."""
    width, channels = images.shape[2:]
    rows = np.empty((channels, *at.shape, features), np.float32)
    anchors = np.empty((*at.shape, 6), np.float32)
    for b in range(at.shape[0]):
        image = images[b]
        for i in range(at.shape[1]):
            y, x = divmod(at[b, i], width)
            describe_pixel(image, y, x, offsets, top, rows[0, b, i], anchors[b, i])
            for c in range(1, channels):
                add_channel(image, y, x, c, rows[c - 1, b, i], rows[c, b, i], anchors[b, i])
    return rows, anchors
