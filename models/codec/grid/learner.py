"""A window network on integer grids, which trains itself on what has been coded.

Activations are integers to 1023 (64 to a unit), weights have 256 to a unit, and gradients are
integers to 255. Encoder and decoder take the same steps on the same values, so they hold the
same weights at every moment.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.codec.grid.product import (
    ACCUMULATE,
    ACTIVATE,
    COLUMNS,
    PROPAGATE,
    ROWS,
    STORE,
    WEIGHT_UNIT,
    Halves,
    Sums,
    interleave,
    multiply,
)
from models.networks.image_features import Floats
from utils.jit import compiled, expanded, float32, inlined, inner, int32

BATCH = 64  # Rows per backward pass.
_HELD_ROWS = BATCH + ROWS
_MAX_WEIGHT = 7.99
_BETA1, _BETA2 = 0.85, 0.995
# The parts of a network's memory, by the array that holds them.
_GRID, _TRANSPOSED, _ACTIVATIONS, _GRADIENTS, _PAIRED = range(5)  # In `halves`.
_WEIGHT_GRADIENT, _OUTPUTS = range(5, 7)  # In `sums`.
_MASTER, _MOMENTUM, _VARIANCE, _FEATURES = range(7, 11)  # In `floats`.
_PASSES, _STEPS, _BETA1_POWER, _BETA2_POWER = range(4)


class Pace(NamedTuple):
    """How much a network learns while it codes."""

    rate: float  # Adam's, at first; 0 keeps the network frozen.
    half_life: float  # In steps: the rate falls as 1 / (1 + steps / half_life),
    final_share: float  # to this share of itself.
    every: int  # Only every so-many-th batch is learned from.
    batches_per_step: int
    rehearsals: int  # Batches of earlier pixels to learn again after each new one.


class Learner(NamedTuple):
    """A row is [hidden layers | features | outputs], so the last layer reads one span."""

    halves: Halves
    sums: Sums
    floats: Floats
    parts: NDArray[np.int64]  # (networks, 11): where each part of the memory starts
    layers: NDArray[np.int64]  # Per layer: offset, first input, inputs, first output, outputs.
    weights: int  # Per network.
    stride: int  # Of a row.
    components: int
    pace: Pace
    clock: NDArray[np.float64]


def _allocate(networks: int, sizes: list[int], dtype: type) -> tuple[NDArray[Any], NDArray[Any]]:
    """Zeros, and where each network's parts start in them."""
    ends = np.cumsum(sizes * networks).reshape(networks, -1)
    spare: NDArray[Any] = np.zeros(ends[-1, -1] + 32, dtype)
    skip = -spare.ctypes.data % 64 // spare.itemsize  # To a cache line, for speed alone.
    return spare[skip:], ends - sizes


def make_learner(matrices: Sequence[NDArray[np.floating]], pace: Pace) -> Learner:
    """`matrices` are the hidden layers' weights and then the output's: (networks, in, out)."""
    *hidden, output = matrices
    networks, features, width = hidden[0].shape
    padded = np.pad(output, ((0, 0), (0, 0), (0, -output.shape[2] % COLUMNS)))
    first_feature = len(hidden) * width
    inputs = [first_feature, *range(0, first_feature, width)]
    outputs = [*range(0, first_feature, width), first_feature + -(-features // COLUMNS) * COLUMNS]
    layers, weights = [], 0
    for matrix, first_input, first_output in zip([*hidden, padded], inputs, outputs, strict=True):
        layers.append((weights, first_input, matrix.shape[1], first_output, matrix.shape[2]))
        weights += matrix[0].size
    stride = outputs[-1] + padded.shape[2]
    rows = _HELD_ROWS * stride
    halves, in_halves = _allocate(networks, [weights, weights, rows, rows, 2 * rows], np.int16)
    sums, in_sums = _allocate(networks, [weights, _HELD_ROWS * padded.shape[2]], np.int32)
    floats, in_floats = _allocate(networks, [weights] * 3 + [BATCH * features], np.float32)
    parts = np.hstack([in_halves, in_sums, in_floats])
    for network, start in enumerate(parts[:, _MASTER]):
        master = np.concatenate([matrix[network].ravel() for matrix in (*hidden, padded)])
        floats[start : start + weights] = master.clip(-_MAX_WEIGHT, _MAX_WEIGHT)
    clock, components = np.array([0.0, 0.0, 1.0, 1.0]), output.shape[2] // 3
    learner = Learner(
        halves, sums, floats, parts, np.array(layers), weights, stride, components, pace, clock
    )
    _prepare(learner)
    return learner


@expanded
def features(learner: Learner, network: int, row: int) -> Floats:
    start = learner.parts[network, _FEATURES] + row * learner.layers[0, 2]
    return learner.floats[start : start + learner.layers[0, 2]]


@expanded
def outputs(learner: Learner, network: int, row: int) -> Sums:
    return learner.sums[learner.parts[network, _OUTPUTS] + row * learner.layers[-1, 4] :]


@expanded
def output_gradients(learner: Learner, network: int, row: int) -> Halves:
    start = learner.parts[network, _GRADIENTS] + row * learner.stride + learner.layers[-1, 3]
    return learner.halves[start:]


@expanded
def is_learning(learner: Learner) -> bool:
    """Whether the batch now being filled will be learned from."""
    return learner.pace.rate > 0 and int(learner.clock[_PASSES]) % learner.pace.every == 0


@inlined
def forward(learner: Learner, network: int, first_row: int, rows: int) -> None:
    stride, layers, parts = learner.stride, learner.layers, learner.parts[network]
    start = parts[_ACTIVATIONS] + first_row * stride
    for row in range(rows):
        given = features(learner, network, first_row + row)
        inputs = learner.halves[start + row * stride + layers[0, 1] :]
        for j in range(len(given)):
            inputs[j] = int32(given[j])
    for n in range(len(layers)):
        count, mode, target = layers[n, 4], ACTIVATE, (start + layers[n, 3], stride)
        if n == len(layers) - 1:
            mode, target = STORE, (parts[_OUTPUTS] + first_row * count, count)
        source, grid = (start + layers[n, 1], stride, 2), (parts[_GRID] + layers[n, 0], 2 * count)
        shape = (rows, count, layers[n, 2])
        multiply(learner.halves, learner.sums, source, grid, target, shape, mode, 0)


@inlined
def _pair_rows(
    halves: Halves, source: int, target: int, stride: int, span: tuple[int, int]
) -> None:
    """Interleave each two rows of a batch, so that a product can sum over the batch."""
    for row in range(0, BATCH, 2):
        for j in range(span[0], span[0] + span[1], COLUMNS):
            first = source + row * stride + j
            interleave(halves, (first, first + stride, target + row * stride + 2 * j))


@inner
def _backward(learner: Learner, network: int) -> None:
    halves, sums, stride, layers = learner.halves, learner.sums, learner.stride, learner.layers
    parts, width = learner.parts[network], layers[0, 4]
    activations, gradients, paired = parts[_ACTIVATIONS], parts[_GRADIENTS], parts[_PAIRED]
    paired_gradients = paired + _HELD_ROWS * stride
    _pair_rows(halves, activations, paired, stride, (0, layers[-1, 3]))
    for n in range(len(layers) - 1, -1, -1):
        offset, first_input, inputs = layers[n, 0], layers[n, 1], layers[n, 2]
        first_output, count = layers[n, 3], layers[n, 4]
        _pair_rows(halves, gradients, paired_gradients, stride, (first_output, count))
        left = (paired + 2 * first_input, 2, 2 * stride)
        right = (paired_gradients + 2 * first_output, 2 * stride)
        total = (parts[_WEIGHT_GRADIENT] + offset, count)
        multiply(halves, sums, left, right, total, (inputs, count, BATCH), ACCUMULATE, 0)
        if n:
            left = (gradients + first_output, stride, 2)
            right = (parts[_TRANSPOSED] + offset, 2 * width)
            target, shape = (gradients + first_input, stride), (BATCH, width, count)
            multiply(halves, sums, left, right, target, shape, PROPAGATE, activations - gradients)


@inlined
def _on_grid(weight: float) -> int:
    return int32(np.floor(weight * float32(WEIGHT_UNIT) + float32(0.5)))


@inner
def _quantise(learner: Learner, network: int, n: int) -> None:
    """Round a layer onto the grid: in pairs of inputs, and for the way back in pairs of outputs."""
    layers, parts, width = learner.layers, learner.parts[network], learner.layers[0, 4]
    offset, inputs, count = layers[n, 0], layers[n, 2], layers[n, 4]
    master, grid = (
        learner.floats[parts[_MASTER] + offset :],
        learner.halves[parts[_GRID] + offset :],
    )
    for i in range(0, inputs, 2):
        first, second, both = master[i * count :], master[(i + 1) * count :], grid[i * count :]
        for j in range(count):
            both[2 * j], both[2 * j + 1] = _on_grid(first[j]), _on_grid(second[j])
    # The output layer's weights are small, so its gradients get two more bits on their way back.
    gain = 4 if n == len(layers) - 1 else 1
    for j in range(0, count if n else 0, 2):
        transposed = learner.halves[parts[_TRANSPOSED] + offset + j * width :]
        for i in range(0, width, 2):
            source, target = np.uint64(i * count + 2 * j), np.uint64(2 * i)
            for to, of in ((0, 0), (1, 2), (2, 1), (3, 3)):
                transposed[target + np.uint64(to)] = grid[source + np.uint64(of)] * gain


@inner
def _adam(learner: Learner, network: int, rate: float) -> None:
    floats, parts = learner.floats, learner.parts[network]
    gradient = learner.sums[parts[_WEIGHT_GRADIENT] :][: learner.weights]
    master, momentum = floats[parts[_MASTER] :], floats[parts[_MOMENTUM] :]
    variance, step, most = floats[parts[_VARIANCE] :], float32(rate), float32(_MAX_WEIGHT)
    for i in range(len(gradient)):
        g = float32(gradient[i])
        # Truncating, and the constant, keep both moments away from subnormal numbers.
        m = np.trunc(momentum[i] * float32(_BETA1)) + g
        v = variance[i] * float32(_BETA2) + (g * g + float32(4096))
        momentum[i], variance[i], gradient[i] = m, v, 0
        master[i] = min(max(master[i] - step * m / np.sqrt(v), -most), most)


@inner
def end_batch(learner: Learner, networks: int) -> None:
    """All `BATCH` rows of the first `networks` are coded: learn from them, if that is due."""
    pace, clock = learner.pace, learner.clock
    learning = is_learning(learner)
    clock[_PASSES] += 1
    if not learning:
        return
    for network in range(networks):
        _backward(learner, network)
    if ((int(clock[_PASSES]) - 1) // pace.every + 1) % pace.batches_per_step:
        return
    clock[_STEPS] += 1
    clock[_BETA1_POWER] = max(clock[_BETA1_POWER] * _BETA1, 1e-30)
    clock[_BETA2_POWER] = max(clock[_BETA2_POWER] * _BETA2, 1e-30)
    decay = pace.final_share + (1 - pace.final_share) / (1 + clock[_STEPS] / pace.half_life)
    rate = pace.rate * decay * clock[_STEPS] / (clock[_STEPS] + 10)
    rate *= (1 - _BETA1) / (1 - clock[_BETA1_POWER])
    rate *= math.sqrt((1 - clock[_BETA2_POWER]) / (1 - _BETA2))
    for network in range(networks):
        _adam(learner, network, rate)
        for n in range(len(learner.layers)):
            _quantise(learner, network, n)


@compiled
def _prepare(learner: Learner) -> None:
    for network in range(len(learner.parts)):
        for n in range(len(learner.layers)):
            _quantise(learner, network, n)
