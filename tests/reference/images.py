"""Decoding a plane of an image. The features are float32 throughout."""

from itertools import groupby

import numpy as np

from tests.reference.learning import BATCH
from tests.reference.mixtures import add_up, clip
from tests.reference.network import blank_row, feature


def decode_image(stream, alphabets, learner, shape, top, radius):
    plane = Plane(shape, top, radius)
    order = sorted(np.ndindex(shape[:2]), key=lambda place: (plane.wave(place), place))
    for at in range(0, len(order), BATCH):
        for _, run in groupby(order[at : at + BATCH], plane.wave):
            code_pixels(plane, run, alphabets, learner, stream)
        if at + BATCH < len(order):
            learner.end_batch()
            for _ in range(learner.level.rehearsals):
                places = plane.rehearsal(plane.wave(order[at + BATCH]))
                code_pixels(plane, places, alphabets, learner)
                learner.end_batch()
    return plane.values


def code_pixels(plane, places, alphabets, learner, stream=None):
    """Decode some pixels channel by channel, or with no stream rehearse them."""
    contexts = [(place, Context(plane, *place)) for place in places]
    for c, alphabet in enumerate(alphabets):
        for place, context in contexts:
            pixel = plane.values[place]
            if c > 0:
                context.reveal(c, pixel[c - 1])
            centre, spread = context.centre[c], context.spread[c]
            pixel[c] = learner.code(c, context.row, centre, spread, alphabet, stream, int(pixel[c]))


def neighbour_offsets(radius):
    span = range(-radius, radius + 1)
    offsets = [
        (dy, dx)
        for dy in span
        for dx in span
        if (dy, dx) < (0, 0) and dy * dy + dx * dx <= radius * (radius + 1) + 1
    ]
    return sorted(offsets, key=lambda d: (d[0] ** 2 + d[1] ** 2, abs(d[0]), d[1]))


class Plane:
    """The values so far, and their geometry."""

    def __init__(self, shape, top, radius):
        self.values = np.zeros(shape, np.int64)
        self.height, self.width, self.channels = shape
        self.top = top
        self.offsets = neighbour_offsets(radius)
        self.slant = 1 + max(dx // -dy for dy, dx in self.offsets if dy < 0)
        self.seed = 1

    def wave(self, place):
        y, x = place
        return x + self.slant * y

    def neighbours(self, y, x):
        """The three values that each neighbour gives, as (3, neighbours)."""
        q = np.zeros((3, len(self.offsets)), np.float32)
        if (y, x) == (0, 0):
            q[0] = self.top // 2
            return q
        for j, (dy, dx) in enumerate(self.offsets):
            row, column = max(y + dy, 0), clip(x + dx, 0, self.width - 1)
            if row == y and column >= x:
                row, column = (y - 1, x) if y > 0 else (0, x - 1)
            q[: self.channels, j] = self.values[row, column]
        if self.channels == 3:
            q[1:] = q[1:] - q[:-1]
        return q

    def draw(self, count):
        self.seed = self.seed * 48271 % 2147483647
        return self.seed % count

    def rehearsal(self, t):
        """The places of a batch of pixels from before wave t."""
        places = []
        for j in range(BATCH):
            last = min(self.height - 1, (t - 1) // self.slant)
            first = min(last, max(0, (t - self.width) // self.slant)) if j % 2 else 0
            y = last - self.draw(last + 1 - first)
            done = min(self.width, t - self.slant * y)
            places.append((y, done - 1 - self.draw(min(done, 48) if j % 2 else done)))
        return places


class Context:
    """A pixel's row of features, and each channel's centre and spread."""

    def __init__(self, plane, y, x):
        q = plane.neighbours(y, x)
        top = np.float32(plane.top)
        step = 256 / max(top + 1, np.float32(256))
        self.centre = centre = (3 * (q[:, 0] + q[:, 1]) + q[:, 2] + q[:, 3]) / 8
        self.spread = spread = add_up(abs(q[:, j] - centre) for j in range(10)) * 0.1 + 0.5
        scale = 1 / spread
        level = np.cumsum(centre)

        self.row = row = blank_row(31 + q.size)
        row[0] = 64
        row[1:16:5] = feature(2 * np.sqrt(np.sqrt(spread * step)) - 3)
        row[2:16:5] = feature(scale)
        row[3:16:5] = feature(centre * step / 64 - np.float32([2, 0, 0]))
        row[4:16:5] = feature(np.maximum(2 - level * scale, 0))
        row[5:16:5] = feature(np.maximum(2 - (top - level) * scale, 0))
        flags = [y == 0, x == 0, x == plane.width - 1, min(x, y) < 2, x % 8 == 0, y % 8 == 0]
        row[16:22] = [64 * flag for flag in flags]
        row[22:25] = [32 if number % 2 else -32 for number in (x, y, x + y)]
        row[31 : 31 + q.size] = feature((q - centre[:, None]) * scale[:, None]).ravel()

    def reveal(self, c, known):
        """Move on to channel c, given the value of the channel before."""
        error = np.float32(known) - self.centre[c - 1]
        surprise = feature(error / self.spread[c - 1])
        shift = feature(error / self.spread[c] * 0.5)
        self.row[3 * c + 22 : 3 * c + 25] = surprise, abs(surprise), shift
        self.centre[c] += np.float32(known)
