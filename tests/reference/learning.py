"""How a plane's networks learn from the values that they code."""

import math
from collections import namedtuple

import numpy as np

from tests.reference.mixtures import add_up, clip, edge, sigmoid
from tests.reference.network import Network

BATCH = 64

Level = namedtuple("Level", "rate half_life final every batches rehearsals")
IMAGE_LEVELS = [
    Level(2.5e-3, 100, 0.3, 4, 2, 0),
    Level(2e-3, 150, 0.15, 1, 4, 0),
    Level(5e-4, 600, 0.1, 1, 4, 1),
]
SOUND_LEVELS = [
    Level(0, None, None, None, None, 0),
    Level(1e-3, 200, 0.3, 1, 4, 0),
    Level(7e-4, 400, 0.2, 1, 1, 0),
]


class Learner:
    """A plane's networks. Weights change only between batches, so rows are learned one by one."""

    def __init__(self, model, count, level):
        self.networks = [Network([layer[n] for layer in model.layers]) for n in range(count)]
        self.level = level
        self.batch = self.learned = self.steps = 0
        self.p1 = self.p2 = 1

    @property
    def learning(self):
        return self.level.rate != 0 and self.batch % self.level.every == 0

    def code(self, number, row, centre, spread, alphabet, stream=None, value=None):
        """Learn from a row's value, and return it. With a stream, the value is decoded first."""
        network = self.networks[number]
        prediction = network.predict(row, centre, spread)
        if stream:
            value = stream.decode(prediction.mixture, alphabet)
        if self.learning:
            network.add_gradients(prediction.inputs, output_gradient(prediction, alphabet, value))
        return value

    def end_batch(self):
        if self.learning:
            self.learned += 1
            if self.learned % self.level.batches == 0:
                self.step()
        self.batch += 1

    def step(self):
        self.steps += 1
        level, s = self.level, self.steps
        self.p1 = max(self.p1 * 0.85, 1e-30)
        self.p2 = max(self.p2 * 0.995, 1e-30)
        decayed = level.final + (1 - level.final) / (1 + s / level.half_life)
        r = level.rate * decayed * s / (s + 10)
        r = r * ((1 - 0.85) / (1 - self.p1)) * math.sqrt((1 - self.p2) / (1 - 0.995))
        for network in self.networks:
            for layer in network.layers:
                layer.step(r)


def output_gradient(prediction, alphabet, value):
    i = alphabet.index(value)
    masses, shifts, stretches = [], [], []
    for weight, mean, slope in prediction.mixture:
        a = clip((edge(alphabet, i + 1) - mean) * slope, -24, 24)
        z = clip((edge(alphabet, i) - mean) * slope, -24, 24)
        upper, lower = sigmoid(a), sigmoid(z)
        d_upper, d_lower = upper * (1 - upper), lower * (1 - lower)
        masses.append(weight * (upper - lower))
        shifts.append(weight * (d_upper - d_lower) * slope * prediction.spread)
        stretches.append(weight * (a * d_upper - z * d_lower))
    total = add_up([1e-30, *masses])
    share = 1 / total

    g = np.zeros((3, len(masses)), np.int32)
    for k, width in enumerate(prediction.widths):
        g[0, k] = quantise(prediction.mixture[k].weight - masses[k] * share)
        g[1, k] = quantise(shifts[k] * share)
        g[2, k] = quantise(stretches[k] * share if total > 1e-10 else -4)
        if (g[2, k] > 0 and width <= -1792) or (g[2, k] <= 0 and width >= 1280):
            g[2, k] = 0
    return g.ravel()


def quantise(value):
    return math.floor(clip(value * 32, -255, 255) + 0.5)
