"""A window network on integer grids, which trains itself on what has been coded.

Activations are integers to 1023 (64 to a unit), weights have 256 to a unit, and gradients are
integers to 255. Encoder and decoder take the same steps on the same values, so they hold the
same weights at every moment.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.codec.grid.product import (
    ACCUMULATE,
    ACTIVATE,
    COLUMNS,
    EXACT_BELOW,
    GRADIENT_LIMIT,
    PROPAGATE,
    ROWS,
    STORE,
    WEIGHT_UNIT,
    multiply,
)
from models.networks.image_features import LIMIT, Floats
from utils.jit import compiled, expanded, float32, inlined, inner

BATCH = 64  # Rows per backward pass: 64 * 1023 * 255 is just under 2^24.
_MAX_WEIGHT = 7.99
_FORWARD_BOUND = (EXACT_BELOW - 1) // LIMIT  # On the magnitudes that feed one unit,
_BACKWARD_BOUND = (EXACT_BELOW - 1) // GRADIENT_LIMIT  # and on those that leave one.
_BETA1, _BETA2 = 0.85, 0.995
# Each network's memory holds these six copies of its weights' shape, then its two row buffers.
_GRID, _TRANSPOSED, _GRADIENT, _MASTER, _MOMENTUM, _VARIANCE = range(6)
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

    memory: Floats
    layers: NDArray[np.int64]  # Per layer: offset, first input, inputs, first output, outputs.
    networks: int
    weights: int  # Per network.
    stride: int  # Of a row.
    components: int
    pace: Pace
    clock: NDArray[np.float64]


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
    spare = np.zeros(networks * (6 * weights + 2 * (BATCH + ROWS) * stride) + COLUMNS, np.float32)
    skip = -spare.ctypes.data % 64 // 4  # Aligned to a cache line, for speed alone.
    memory = spare[skip : skip + len(spare) - COLUMNS]
    master = memory.reshape(networks, -1)[:, _MASTER * weights : (_MASTER + 1) * weights]
    master[:] = np.concatenate([m.reshape(networks, -1) for m in (*hidden, padded)], axis=1)
    clock = np.array([0.0, 0.0, 1.0, 1.0])
    components = output.shape[2] // 3
    learner = Learner(memory, np.array(layers), networks, weights, stride, components, pace, clock)
    _prepare(learner)
    return learner


@expanded
def _copy_at(learner: Learner, network: int, copy: int) -> int:
    return network * (len(learner.memory) // learner.networks) + copy * learner.weights


@expanded
def _row_at(learner: Learner, network: int, row: int) -> int:
    return _copy_at(learner, network, 6) + row * learner.stride


@expanded
def _gradient_gap(learner: Learner) -> int:
    """From an activation to its gradient."""
    return (BATCH + ROWS) * learner.stride


@expanded
def features(learner: Learner, network: int, row: int) -> Floats:
    start = _row_at(learner, network, row) + learner.layers[0, 1]
    return learner.memory[start : start + learner.layers[0, 2]]


@expanded
def outputs(learner: Learner, network: int, row: int) -> Floats:
    return learner.memory[_row_at(learner, network, row) + learner.layers[-1, 3] :]


@expanded
def output_gradients(learner: Learner, network: int, row: int) -> Floats:
    start = _row_at(learner, network, row) + learner.layers[-1, 3] + _gradient_gap(learner)
    return learner.memory[start:]


@expanded
def is_learning(learner: Learner) -> bool:
    """Whether the batch now being filled will be learned from."""
    return learner.pace.rate > 0 and int(learner.clock[_PASSES]) % learner.pace.every == 0


@inlined
def forward(learner: Learner, network: int, first_row: int, rows: int) -> None:
    row, grid = _row_at(learner, network, first_row), _copy_at(learner, network, _GRID)
    stride, layers = learner.stride, learner.layers
    for n in range(len(layers)):
        mode = STORE if n == len(layers) - 1 else ACTIVATE
        source, target = (row + layers[n, 1], stride, 1), (row + layers[n, 3], stride)
        shape = (rows, layers[n, 4], layers[n, 2])
        multiply(learner.memory, source, grid + layers[n, 0], layers[n, 4], target, shape, mode, 0)


@inner
def _backward(learner: Learner, network: int) -> None:
    row, gap, stride = _row_at(learner, network, 0), _gradient_gap(learner), learner.stride
    layers, memory, width = learner.layers, learner.memory, learner.layers[0, 4]
    for n in range(len(layers) - 1, -1, -1):
        offset, inputs, count = layers[n, 0], layers[n, 2], layers[n, 4]
        source, gradient = row + layers[n, 1], row + layers[n, 3] + gap
        total = (_copy_at(learner, network, _GRADIENT) + offset, count)
        shape = (inputs, count, BATCH)
        multiply(memory, (source, 1, stride), gradient, stride, total, shape, ACCUMULATE, 0)
        if n:
            weights = _copy_at(learner, network, _TRANSPOSED) + offset
            target, shape = (source + gap, stride), (BATCH, width, count)
            multiply(memory, (gradient, stride, 1), weights, width, target, shape, PROPAGATE, -gap)


@inner
def _largest_column(matrix: Floats, rows: int, columns: int, sums: Floats) -> float:
    for j in range(columns):
        sums[j] = 0
    for i in range(rows):
        row = matrix[i * columns :]
        for j in range(columns):
            sums[j] += abs(row[j])
    largest = float32(0)
    for j in range(columns):
        largest = max(largest, sums[j])
    return float(largest)


@inner
def _quantise(learner: Learner, network: int, n: int) -> None:
    """Round a layer onto the grid. Shrink it until no sum through it can reach 2^24."""
    layers, memory, width = learner.layers, learner.memory, learner.layers[0, 4]
    inputs, count = layers[n, 2], layers[n, 4]
    master = memory[_copy_at(learner, network, _MASTER) + layers[n, 0] :][: inputs * count]
    grid = memory[_copy_at(learner, network, _GRID) + layers[n, 0] :]
    transposed = memory[_copy_at(learner, network, _TRANSPOSED) + layers[n, 0] :]
    scratch = memory[_row_at(learner, network, BATCH) :]
    # The output layer's weights are small, so its gradients get two more bits on their way back.
    gain = float32(4 if n == len(layers) - 1 else 1)
    while True:
        for i in range(len(master)):
            grid[i] = np.floor(master[i] * float32(WEIGHT_UNIT) + float32(0.5))
        fits = _largest_column(grid, inputs, count, scratch) <= _FORWARD_BOUND
        if n:
            for j in range(count):
                row, column = transposed[j * width :], grid[j:]
                for i in range(width):
                    row[i] = column[np.uint64(i * count)] * gain
            fits &= _largest_column(transposed, count, width, scratch) <= _BACKWARD_BOUND
        if fits:
            return
        for i in range(len(master)):
            master[i] *= float32(0.984375)


@inner
def _adam(learner: Learner, network: int, rate: float) -> None:
    memory, size = learner.memory, learner.weights
    gradient = memory[_copy_at(learner, network, _GRADIENT) :][:size]
    master = memory[_copy_at(learner, network, _MASTER) :]
    momentum = memory[_copy_at(learner, network, _MOMENTUM) :]
    variance = memory[_copy_at(learner, network, _VARIANCE) :]
    step, most = float32(rate), float32(_MAX_WEIGHT)
    for i in range(len(gradient)):
        # Truncating, and the constant, keep both moments away from subnormal numbers.
        m = np.trunc(momentum[i] * float32(_BETA1)) + gradient[i]
        v = variance[i] * float32(_BETA2) + (gradient[i] * gradient[i] + float32(4096))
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
    for network in range(learner.networks):
        for n in range(len(learner.layers)):
            _quantise(learner, network, n)
