"""What a causal window network sees of the samples before a value.

Training and the file compressor both call this code. A bank of linear predictors follows the
signal. Their blend and its recent error are the value's anchor, and the network sees where
each predictor points and how the errors have run. The predictors are recursive, so all of
this is float64 in a fixed order.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.networks.image_features import UNIT, Floats, on_grid
from models.networks.lanes import (
    LANES,
    add_scaled,
    apply_matrix,
    correlate,
    dot,
    peak_sums,
    update_matrix,
)
from utils.jit import compiled, expanded, inlined, inner

Doubles = NDArray[np.float64]

# Recursive least squares: taps on this channel, taps on the other, and memory.
_OWN_TAPS = np.array([48, 24, 16])
_OTHER_TAPS = np.array([8, 8, 0])
_MEMORY = np.array([0.9985, 0.99, 0.975])
_BANK, _MOST_TAPS = 3, 56
_PRIOR = 0.3  # The variance of a tap that nothing is known about.
# Two predictors look 256 errors back: normalised least mean squares, for steady tones, and the
# peaks of running autocorrelations, for the pitch of a voice.
_LONG_TAPS, _LONG_RATE = 256, 0.0005
_PITCH_MEMORY = np.array([0.975, 0.994])
_RATES = np.array([0.06, 0.3, 0.015, 0.002])  # Running means of |error|; the first is the spread.
_POOLS, _POOL = 16, 8  # Older errors are seen as sums, which shows the beat of a voice.
_FLOOR = 0.25
_FIXED = 32 + _POOLS
_RING = 512  # History is kept newest first, twice over, so that any span is contiguous.
_SAMPLES, _ERRORS, _SCALED, _SUMS = range(4)
_COUNT, _CENTRE, _LONG, _LOUDNESS, _ZEROS, _SPREAD, _ENERGY = range(7)


class Predictors(NamedTuple):
    """The state of one or two channels; every array has the channel first."""

    history: Doubles  # (4, 2 * _RING)
    covariance: Doubles  # (_BANK, _MOST_TAPS ** 2)
    vectors: Doubles  # (_BANK, 4, _MOST_TAPS): taps, inputs, gain, forgetting
    bank: Doubles  # (_BANK, 3): prediction, recent error, uncertainty
    long_taps: Doubles
    correlations: Doubles  # (2, _LONG_TAPS)
    pitch: Doubles  # (2, 4): energy, prediction, and the two sums that fit its gain
    levels: Doubles  # One for each of _RATES.
    scalars: Doubles


def feature_count(radius: int) -> int:
    return -(-(_FIXED + radius) // 8) * 8


@inlined
def _size(state: Predictors, p: int) -> int:
    """Mono leaves out the other channel's taps, which equals having a silent one."""
    return int(_OWN_TAPS[p] + _OTHER_TAPS[p] * (len(state.history) - 1))


@inner
def _reset(state: Predictors, channel: int, p: int) -> None:
    size, covariance = _size(state, p), state.covariance[channel, p]
    for i in range(len(covariance)):
        covariance[i] = 0.0
    for i in range(size):
        lag = i if i < _OWN_TAPS[p] else i - _OWN_TAPS[p] + 4
        covariance[i * size + i] = _PRIOR / (1 + lag)
        state.vectors[channel, p, 0, i] = 0.0
    state.vectors[channel, p, 0, 0] = 0.9


@compiled
def start(channels: int) -> Predictors:
    state = Predictors(
        np.zeros((channels, 4, 2 * _RING)),
        np.zeros((channels, _BANK, _MOST_TAPS**2)),
        np.zeros((channels, _BANK, 4, _MOST_TAPS)),
        np.zeros((channels, _BANK, 3)),
        np.zeros((channels, _LONG_TAPS)),
        np.zeros((channels, 2, _LONG_TAPS)),
        np.ones((channels, 2, 4)),
        np.full((channels, len(_RATES)), 64.0),
        np.zeros((channels, 7)),
    )
    for channel in range(channels):
        for p in range(_BANK):
            _reset(state, channel, p)
    return state


@expanded
def _recent(state: Predictors, channel: int, series: int) -> Doubles:
    newest = -int(state.scalars[channel, _COUNT]) & (_RING - 1)
    return state.history[channel, series, newest:]


@inlined
def _contrast(level: float, spread: float) -> float:
    """Like a log ratio, from exact operations."""
    return on_grid(4.0 * (level + _FLOOR - spread) / (level + _FLOOR + spread))


@inlined
def _predict(state: Predictors, channel: int, limit: float) -> float:
    """Blend the bank, trusting those that have lately been right."""
    own, other = _recent(state, channel, _SAMPLES), _recent(state, -1 - channel, _SAMPLES)
    total = blend = 0.0
    for p in range(_BANK):
        size, taps = _size(state, p), _OWN_TAPS[p]
        inputs = state.vectors[channel, p, 1]
        for i in range(taps):
            inputs[i] = own[i]
        rest = inputs[taps:size]
        for i in range(len(rest)):
            rest[i] = other[i]
        prediction = dot(state.vectors[channel, p, 0], inputs, size // LANES)
        if not abs(prediction) < 1e12:
            _reset(state, channel, p)
            prediction = own[0]
        state.bank[channel, p, 0] = prediction
        miss = state.bank[channel, p, 1] + _FLOOR
        miss *= miss
        miss *= miss
        trust = 1.0 / (miss * miss * miss)
        total += trust
        blend += trust * prediction
    return min(max(blend / total, -limit), limit)


@inlined
def _describe_pitch(state: Predictors, channel: int, row: Floats) -> None:
    """What the error was one period ago, how large, and how far to trust that."""
    past = _recent(state, channel, _SCALED)
    for j in range(2):
        pitch = state.pitch[channel, j]
        weight, echo, size, square = peak_sums(
            state.correlations[channel, j], past, _LONG_TAPS // LANES
        )
        share = 1.0 / (weight + 1e-30)
        pitch[1] = echo * share / pitch[0]
        row[4 * j], row[4 * j + 1] = (
            on_grid(4.0 * pitch[1]),
            on_grid(4.0 * pitch[1] * pitch[2] / pitch[3]),
        )
        row[4 * j + 2] = on_grid(2.0 * size * share - 2.0)
        row[4 * j + 3] = on_grid(6.0 * math.sqrt(square * share) / pitch[0] - 2.0)


@inlined
def _follow_pitch(state: Predictors, channel: int, scaled: float) -> None:
    past = _recent(state, channel, _SCALED)
    for j in range(2):
        pitch, memory = state.pitch[channel, j], _PITCH_MEMORY[j]
        correlate(state.correlations[channel, j], past, scaled, memory, _LONG_TAPS // LANES)
        pitch[0] = pitch[0] * memory + (scaled * scaled + 0.01)
        pitch[2] = pitch[2] * 0.996 + (pitch[1] * scaled + 1e-4)
        pitch[3] = pitch[3] * 0.996 + (pitch[1] * pitch[1] + 1e-3)


@inlined
def describe_sample(
    state: Predictors, channel: int, limit: float, row: Floats
) -> tuple[float, float]:
    """Fill the row for this channel's next sample, and return its centre and spread."""
    scalars, levels = state.scalars[channel], state.levels[channel]
    centre, spread = _predict(state, channel, limit), levels[0] + _FLOOR
    scale = 1.0 / spread
    long = dot(state.long_taps[channel], _recent(state, channel, _SCALED), _LONG_TAPS // LANES)
    scalars[_CENTRE], scalars[_SPREAD], scalars[_LONG] = centre, spread, long
    row[0], row[1] = UNIT, on_grid(2.0 * long)
    for p in range(_BANK):
        row[2 + p] = on_grid(2.0 * (state.bank[channel, p, 0] - centre) * scale)
        row[5 + p] = _contrast(state.bank[channel, p, 1], spread)
        row[8 + p] = _contrast(levels[1 + p], spread)
    row[11] = on_grid(min(scale, 4.0))
    row[12] = on_grid(2.0 * math.sqrt(math.sqrt(math.sqrt(min(spread, 8192.0)))) - 3.0)
    row[13] = on_grid(32.0 / (16.0 + scalars[_COUNT]))
    row[14] = on_grid(4.0 * state.bank[channel, 1, 2])
    row[15] = on_grid(2.0 * scalars[_ZEROS] / (scalars[_ZEROS] + 8.0))
    row[16] = on_grid(4.0 * spread / (spread + scalars[_LOUDNESS]) - 1.0)
    samples, size = _recent(state, channel, _SAMPLES), 1.0 / (scalars[_LOUDNESS] + spread)
    row[17], row[18] = on_grid(centre * size), on_grid(samples[0] * size)
    row[19] = on_grid(samples[3] * size)
    row[20] = on_grid(max(-4.0, min(4.0, centre * scale)) * 0.5)
    other = _recent(state, 1 - channel, _SCALED)[0] if len(state.history) == 2 else 0.0
    row[21], row[22], row[23] = on_grid(other), on_grid(abs(other)), UNIT * channel
    _describe_pitch(state, channel, row[24:])
    sums = _recent(state, channel, _SUMS)
    for j in range(_POOLS):
        row[32 + j] = _contrast((sums[j * _POOL] - sums[(j + 1) * _POOL]) / _POOL, spread)
    errors, window = _recent(state, channel, _ERRORS), row[_FIXED:]
    for j in range(len(window)):
        window[j] = on_grid(errors[j] * scale)
    return centre, spread


@inlined
def _adapt(state: Predictors, channel: int, p: int, error: float, variance: float) -> None:
    """Least squares in which each sample counts by its precision, so loud ones do not rule."""
    size, covariance, vectors = (
        _size(state, p),
        state.covariance[channel, p],
        state.vectors[channel, p],
    )
    taps, inputs, gain, forgetting = vectors[0], vectors[1], vectors[2], vectors[3]
    apply_matrix(covariance, inputs, gain, size // LANES)
    doubt = dot(inputs, gain, size // LANES)
    if not 0.0 <= doubt < 1e60:
        _reset(state, channel, p)
        return
    share = 1.0 / (doubt + variance)
    state.bank[channel, p, 2] = doubt * share
    add_scaled(taps, gain, error * share, size // LANES)
    root, growth = math.sqrt(share), 1.0 / math.sqrt(_MEMORY[p])
    for i in range(size):
        gain[i] *= root
        # A tap that nothing excites, as in silence, stops forgetting before it can blow up.
        forgetting[i] = growth if covariance[np.uint64(i * size + i)] < 4 * _PRIOR else 1.0
    update_matrix(covariance, gain, forgetting, size // LANES)


@inlined
def _decay(level: float, new: float, rate: float) -> float:
    """A running mean that reaches zero, never the subnormal numbers that CPUs differ on."""
    level += rate * (new - level)
    return level if level > 1e-9 else 0.0


@inlined
def observe_sample(state: Predictors, channel: int, sample: float) -> None:
    scalars, levels = state.scalars[channel], state.levels[channel]
    error, spread = sample - scalars[_CENTRE], scalars[_SPREAD]
    scalars[_ZEROS] = scalars[_ZEROS] + 1 if sample == 0 else 0.0
    typical = 0.6 * spread + 0.3 * levels[1] + 0.1 * abs(error)
    young = 1.0 / (scalars[_COUNT] + 1.2)
    for p in range(_BANK):
        miss = sample - state.bank[channel, p, 0]
        if scalars[_ZEROS] <= _MOST_TAPS:  # Silence has nothing to teach.
            _adapt(state, channel, p, miss, 2.0 * typical * typical)
        state.bank[channel, p, 1] = _decay(state.bank[channel, p, 1], abs(miss), max(0.025, young))
    past = _recent(state, channel, _SCALED)
    scaled = math.floor(min(max(error / spread, -4.0), 4.0) * 4096 + 0.5) / 4096
    step = _LONG_RATE * (scaled - scalars[_LONG]) * _LONG_TAPS / (scalars[_ENERGY] + _LONG_TAPS)
    add_scaled(state.long_taps[channel], past, step, _LONG_TAPS // LANES)
    _follow_pitch(state, channel, scaled)
    scalars[_ENERGY] += scaled * scaled - past[_LONG_TAPS - 1] * past[_LONG_TAPS - 1]
    for j in range(len(_RATES)):
        levels[j] = _decay(levels[j], abs(error), max(_RATES[j], young))
    scalars[_LOUDNESS] = _decay(scalars[_LOUDNESS], abs(sample), max(0.02, young))
    total = _recent(state, channel, _SUMS)[0] + abs(error)
    scalars[_COUNT] += 1
    for series, value in enumerate((sample, error, scaled, total)):
        recent = _recent(state, channel, series)
        recent[0] = recent[_RING] = value


@compiled
def describe_positions(
    clips: NDArray[np.int32], at: NDArray[np.int64], limit: float, features: int
) -> tuple[Floats, Floats]:
    """For training: rows (C, B, n, features) and anchors (B, n, 2 C) at these frames."""
    channels = clips.shape[2]
    rows = np.empty((channels, *at.shape, features), np.float32)
    anchors = np.empty((*at.shape, 2 * channels), np.float32)
    row = np.empty(features, np.float32)
    for b in range(at.shape[0]):
        state, wanted, done = start(channels), np.argsort(at[b]), 0
        for frame in range(at[b].max() + 1):
            first = done
            while done < len(wanted) and at[b, wanted[done]] == frame:
                done += 1
            for c in range(channels):
                centre, spread = describe_sample(state, c, limit, row)
                observe_sample(state, c, float(clips[b, frame, c]))
                for i in wanted[first:done]:
                    rows[c, b, i] = row
                    anchors[b, i, 2 * c], anchors[b, i, 2 * c + 1] = centre, spread
    return rows, anchors
