"""Sound's adaptive predictors: least squares, and pitch trackers."""

import math

import numpy as np

from tests.reference.mixtures import add_up

SPAN = 256


def dot(a, b):
    s = np.cumsum((a * b).reshape(-1, 8), axis=0)[-1].tolist()
    return ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]))


def decay(old, new, rate):
    value = old + rate * (new - old)
    return value if value > 1e-9 else 0


class LeastSquares:
    def __init__(self, own, other, memory):
        self.own, self.other, self.memory = own, other, memory
        self.miss = self.doubt = 0
        self.reset()

    def reset(self):
        lags = np.concatenate([np.arange(self.own), np.arange(self.other) + 4])
        self.matrix = np.diag(0.3 / (1 + lags))
        self.taps = np.zeros(len(lags))
        self.taps[0] = 0.9

    def predict(self, x, other_x):
        self.u = np.concatenate([x[: self.own], other_x[: self.other]])
        self.guess = dot(self.taps, self.u)
        if not abs(self.guess) < 1e12:
            self.reset()
            self.guess = x[0]
        m = self.miss + 0.25
        m = m * m
        m = m * m
        self.trust = 1 / (m * m * m)

    def adapt(self, sample, typical):
        terms = self.matrix * self.u[:, None]
        gain = add_up(terms[0::2]) + add_up(terms[1::2])
        d = dot(self.u, gain)
        if not 0 <= d < 1e60:
            self.reset()
            return
        share = 1 / (d + 2 * typical * typical)
        self.doubt = d * share
        self.taps = self.taps + gain * ((sample - self.guess) * share)
        gain = gain * math.sqrt(share)
        f = np.where(self.matrix.diagonal() < 1.2, 1 / math.sqrt(self.memory), 1)
        self.matrix = (self.matrix - np.outer(gain, gain)) * np.outer(f, f)


class PitchTracker:
    def __init__(self, memory):
        self.memory = memory
        self.r = np.zeros(SPAN)
        self.energy = self.fit = self.norm = 1

    def predict(self, z):
        """The tracker's four features, before G."""
        r = self.r
        q = (r * r) * (r * r)
        share = 1 / (dot(q, np.ones(SPAN)) + 1e-30)
        self.echo = dot(q, r * z) * share / self.energy
        return [
            4 * self.echo,
            4 * self.echo * self.fit / self.norm,
            2 * dot(q, abs(z)) * share - 2,
            6 * math.sqrt(dot(q, r * r) * share) / self.energy - 2,
        ]

    def adapt(self, z, b):
        self.r = self.r * self.memory + (z * b + 1e-9)
        self.energy = self.energy * self.memory + (b * b + 0.01)
        self.fit = self.fit * 0.996 + (self.echo * b + 1e-4)
        self.norm = self.norm * 0.996 + (self.echo * self.echo + 1e-3)
