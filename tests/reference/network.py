"""The integer network: its features, its predictions and its gradients."""

from collections import namedtuple

import numpy as np

from tests.reference.mixtures import clip, exp, make_mixture

# `inputs` has what each layer was given, and `widths` the components' unclipped widths.
Prediction = namedtuple("Prediction", "mixture widths spread inputs")


def feature(value):
    """G, of a number or an array."""
    return np.clip(np.floor(np.float32(value) * 64 + 0.5), -1023, 1023).astype(np.int32)


def blank_row(length):
    """A row of zeros, with its length rounded up to a multiple of 8."""
    return np.zeros(length + -length % 8, np.int32)


class Layer:
    """A matrix of weights, and the optimiser's state for it."""

    def __init__(self, weights):
        self.set_master(weights.astype(np.float32))
        self.gradient = np.zeros(weights.shape, np.int32)
        self.m = np.zeros(weights.shape, np.float32)
        self.v = np.zeros(weights.shape, np.float32)

    def set_master(self, weights):
        self.master = np.clip(weights, -7.99, 7.99)
        self.working = np.floor(self.master * 256 + 0.5).astype(np.int32)

    def step(self, rate):
        d = self.gradient.astype(np.float32)
        self.m = np.trunc(self.m * 0.85) + d
        self.v = self.v * 0.995 + (d * d + 4096)
        self.set_master(self.master - np.float32(rate) * self.m / np.sqrt(self.v))
        self.gradient[:] = 0


class Network:
    def __init__(self, matrices):
        self.layers = [Layer(matrix) for matrix in matrices]

    def predict(self, row, centre, spread):
        *hidden, output = self.layers
        inputs = [row.copy()]
        for layer in hidden:
            inputs.append(np.clip((inputs[-1] @ layer.working + 128) >> 8, 0, 1023))
        inputs[-1] = np.concatenate([inputs[-1], row])
        for_logits, for_means, for_widths = (inputs[-1] @ output.working).reshape(3, -1).tolist()

        centre, spread = float(centre), float(spread)
        logits = [(o + 32) // 64 for o in for_logits]
        means = [centre + spread * (o / 16384) for o in for_means]
        widths = [(o + 32) // 64 - 128 * k for k, o in enumerate(for_widths)]
        slopes = [exp(-clip(width, -1792, 1280)) * (1 / spread) for width in widths]
        return Prediction(make_mixture(logits, means, slopes), widths, spread, inputs)

    def add_gradients(self, inputs, g):
        """Carry an output gradient back, adding to each layer's sum."""
        for n in reversed(range(len(self.layers))):
            layer = self.layers[n]
            layer.gradient += np.outer(inputs[n], g)
            if n > 0:
                width = self.layers[n - 1].working.shape[1]
                h = inputs[n][:width]
                weights = 4 * layer.working[:width] if layer is self.layers[-1] else layer.working
                back = np.clip((g @ weights.T + 128) >> 8, -255, 255)
                g = np.where((h > 0) & (h < 1023), back, 0)
