"""Decoding a plane of sound."""

from math import floor, sqrt

import numpy as np

from tests.reference.learning import BATCH
from tests.reference.mixtures import add_up, clip
from tests.reference.network import blank_row, feature
from tests.reference.predictors import SPAN, LeastSquares, PitchTracker, decay, dot

PREDICTORS = [(48, 8, 0.9985), (24, 8, 0.99), (16, 0, 0.975)]
LEVEL_RATES = [0.06, 0.3, 0.015, 0.002]


def decode_sound(stream, alphabets, learner, shape, low, radius):
    frames, _, count = shape
    channels = [Channel(number, count == 2, low, radius) for number in range(count)]
    samples = []
    for _ in range(frames):
        for channel, alphabet in zip(channels, alphabets, strict=True):
            row = channel.predict(channels[1 - channel.number] if count == 2 else None)
            samples.append(learner.code(0, row, channel.centre, channel.spread, alphabet, stream))
            channel.adapt(samples[-1])
            if len(samples) % BATCH == 0:
                learner.end_batch()
    return np.reshape(samples, shape)


def put_before(value, history):
    return np.concatenate([[value], history[:-1]])


class Channel:
    """One channel's state. Its histories are newest first."""

    def __init__(self, number, stereo, low, radius):
        self.number, self.low = number, low
        self.predictors = [
            LeastSquares(own, other if stereo else 0, memory) for own, other, memory in PREDICTORS
        ]
        self.trackers = [PitchTracker(0.975), PitchTracker(0.994)]
        self.x, self.z, self.c, self.long_taps = np.zeros((4, SPAN))
        self.e = np.zeros(radius + -radius % 8)
        self.levels = [64] * 4
        self.loudness = self.power = self.count = self.zeros = 0

    def predict(self, other):
        """Set the next sample's centre and spread, and return its row of features."""
        predictors, x, c = self.predictors, self.x, self.c
        for predictor in predictors:
            predictor.predict(x, other.x if other else [])
        blend = add_up(p.trust * p.guess for p in predictors) / add_up(p.trust for p in predictors)
        self.centre = centre = clip(blend, self.low, -self.low)
        self.spread = spread = self.levels[0] + 0.25
        self.long = dot(self.long_taps, self.z)
        scale, size = 1 / spread, 1 / (self.loudness + spread)
        y = other.z[0] if other else 0

        def contrast(v):
            return feature(4 * (v + 0.25 - spread) / (v + 0.25 + spread))

        row = blank_row(48 + len(self.e))
        row[0:2] = 64, feature(2 * self.long)
        row[2:5] = feature([2 * (p.guess - centre) * scale for p in predictors])
        row[5:11] = contrast(np.array([p.miss for p in predictors] + self.levels[1:]))
        row[11:13] = feature([min(scale, 4), 2 * sqrt(sqrt(sqrt(min(spread, 8192)))) - 3])
        row[13:15] = feature([32 / (16 + self.count), 4 * predictors[1].doubt])
        row[15] = feature(2 * self.zeros / (self.zeros + 8))
        row[16] = feature(4 * spread / (spread + self.loudness) - 1)
        row[17:20] = feature([centre * size, x[0] * size, x[3] * size])
        row[20] = feature(clip(centre * scale, -4, 4) * 0.5)
        row[21:24] = feature(y), feature(abs(y)), 64 * self.number
        row[24:32] = feature([tracker.predict(self.z) for tracker in self.trackers]).ravel()
        row[32:48] = contrast((c[0:128:8] - c[8:136:8]) / 8)
        row[48:] = feature(self.e * scale)
        return row

    def adapt(self, sample):
        error, z = sample - self.centre, self.z
        self.zeros = self.zeros + 1 if sample == 0 else 0
        young = 1 / (self.count + 1.2)
        typical = 0.6 * self.spread + 0.3 * self.levels[1] + 0.1 * abs(error)
        for p in self.predictors:
            if self.zeros <= 56:
                p.adapt(sample, typical)
            p.miss = decay(p.miss, abs(sample - p.guess), max(0.025, young))

        b = floor(clip(error / self.spread, -4, 4) * 4096 + 0.5) / 4096
        self.long_taps = self.long_taps + z * (0.0005 * (b - self.long) * 256 / (self.power + 256))
        for tracker in self.trackers:
            tracker.adapt(z, b)
        self.power = self.power + (b * b - z[255] * z[255])
        self.levels = [
            decay(level, abs(error), max(rate, young))
            for level, rate in zip(self.levels, LEVEL_RATES, strict=True)
        ]
        self.loudness = decay(self.loudness, abs(sample), max(0.02, young))
        self.count += 1

        self.x = put_before(sample, self.x)
        self.e = put_before(error, self.e)
        self.z = put_before(b, z)
        self.c = put_before(self.c[0] + abs(error), self.c)
