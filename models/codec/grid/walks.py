"""The integer engine's traversals. Each serves the encoder and the decoder alike.

They compute the same left-to-right factorisation as `models.ardm.traversal`. For images they
follow a slanted wavefront, whose pixels do not see each other and so can share a product.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.codec.grid import learner as net
from models.codec.grid.head import (
    SCRATCH_ROWS,
    USUAL_COMPONENTS,
    read_mixture,
    usual_scratch,
    write_gradient,
)
from models.codec.grid.learner import BATCH, Learner
from models.codec.grid.product import Halves, Sums
from models.codec.mixture import Alphabet, Mixture, code_value
from models.networks import audio_features
from models.networks.image_features import Floats, Image, Offsets, add_channel, describe_pixel
from utils.coding.rans import Coder
from utils.jit import compiled, inlined, inner, int64

_NEAR = 48  # Half of the rehearsed pixels lie this close behind the wavefront.


class _Picture(NamedTuple):
    image: Image
    offsets: Offsets
    top: int
    places: NDArray[np.int64]  # (BATCH, 2): the pixel in each row of the learner
    anchors: Floats  # (BATCH, 6)
    mixture: Mixture


@inlined
def _respond(
    coder: Coder,
    outputs: Sums,
    gradients: Halves,
    anchor: tuple[float, float],
    mixture: Mixture,
    alphabet: Alphabet,
    value: int,
    coding: bool,
    learning: bool,
) -> int:
    read_mixture(outputs, anchor[0], anchor[1], mixture)
    if coding:
        value = code_value(coder, mixture, alphabet, value)
    if learning:
        write_gradient(outputs, mixture, anchor[1], alphabet, value, gradients)
    return value


@inlined
def _settle(
    coder: Coder,
    learner: Learner,
    place: tuple[int, int],  # Network and row.
    anchor: tuple[float, float],
    mixture: Mixture,
    alphabet: Alphabet,
    value: int,
    coding: bool,
    learning: bool,
) -> int:
    outputs = net.outputs(learner, place[0], place[1])
    gradients = net.output_gradients(learner, place[0], place[1])
    if mixture.shape[1] == USUAL_COMPONENTS:
        usual = usual_scratch()
        return _respond(coder, outputs, gradients, anchor, usual, alphabet, value, coding, learning)
    return _respond(coder, outputs, gradients, anchor, mixture, alphabet, value, coding, learning)


@inner
def _visit(
    coder: Coder,
    learner: Learner,
    picture: _Picture,
    alphabets: tuple[Alphabet, ...],
    rows: tuple[int, int],
    coding: bool,
) -> None:
    """Predict the pixels in these rows a channel at a time, and code or rehearse them."""
    image, learning = picture.image, net.is_learning(learner)
    for c in range(image.shape[2]):
        for row in range(rows[0], rows[1]):
            y, x, anchors = picture.places[row, 0], picture.places[row, 1], picture.anchors[row]
            features = net.features(learner, c, row)
            if c:
                add_channel(image, y, x, c, net.features(learner, c - 1, row), features, anchors)
            else:
                describe_pixel(image, y, x, picture.offsets, picture.top, features, anchors)
        net.forward(learner, c, rows[0], rows[1] - rows[0])
        alphabet, mixture = alphabets[c], picture.mixture
        for row in range(rows[0], rows[1]):
            y, x = picture.places[row, 0], picture.places[row, 1]
            anchor = (
                np.float64(picture.anchors[row, 2 * c]),
                np.float64(picture.anchors[row, 2 * c + 1]),
            )
            value = int64(image[y, x, c])
            image[y, x, c] = _settle(
                coder, learner, (c, row), anchor, mixture, alphabet, value, coding, learning
            )
    if rows[1] == BATCH:
        net.end_batch(learner, image.shape[2])


@inlined
def _choose_earlier(picture: _Picture, wave: int, slant: int, seed: int) -> int:
    """Fill `places` with pixels of earlier waves, by the MINSTD generator. Returns its state."""
    height, width, _ = picture.image.shape
    last_row = min(height - 1, (wave - 1) // slant)
    first_unfinished = min(last_row, max(0, (wave - width) // slant))
    for row in range(BATCH):
        near = row & 1
        seed = seed * 48271 % 2147483647
        y = last_row - seed % (last_row + 1 - (first_unfinished if near else 0))
        coded = min(width, wave - slant * y)
        seed = seed * 48271 % 2147483647
        picture.places[row, 0] = y
        picture.places[row, 1] = coded - 1 - seed % (min(coded, _NEAR) if near else coded)
    return seed


@compiled
def walk_image(
    coder: Coder,
    learner: Learner,
    image: Image,
    alphabets: tuple[Alphabet, ...],
    offsets: Offsets,
    top: int,
) -> None:
    """Encode `image`, or decode into it."""
    height, width, _ = image.shape
    places, anchors = np.empty((BATCH, 2), np.int64), np.empty((BATCH, 6), np.float32)
    mixture = np.empty((SCRATCH_ROWS, learner.components))
    picture = _Picture(image, offsets, top, places, anchors, mixture)
    slant = 1
    for j in range(len(offsets)):  # The least slant that puts every neighbour in an earlier wave.
        if offsets[j, 0]:
            slant = max(slant, offsets[j, 1] // -offsets[j, 0] + 1)
    filled, seed, owed = int64(0), int64(1), 0
    for wave in range(width + slant * (height - 1)):
        y, end = max(0, (wave - width + slant) // slant), min(height, wave // slant + 1)
        while y < end:
            coding = owed == 0
            count = min(end - y, BATCH - filled) if coding else BATCH
            if coding:
                for i in range(count):
                    places[filled + i, 0], places[filled + i, 1] = y + i, wave - slant * (y + i)
                y += count
            else:
                seed = _choose_earlier(picture, wave, slant, seed)
                owed -= 1
            _visit(coder, learner, picture, alphabets, (filled, filled + count), coding)
            filled = (filled + count) % BATCH
            if coding and not filled:
                owed = learner.pace.rehearsals


@compiled
def walk_audio(
    coder: Coder,
    learner: Learner,
    samples: NDArray[np.int32],  # (frames, 1 or 2), centred on zero
    alphabets: tuple[Alphabet, ...],
    limit: float,
) -> None:
    """Encode `samples`, or decode into them."""
    state, mixture = (
        audio_features.start(samples.shape[1]),
        np.empty((SCRATCH_ROWS, learner.components)),
    )
    _follow(coder, learner, samples, alphabets, limit, state, mixture)


@inner
def _follow(
    coder: Coder,
    learner: Learner,
    samples: NDArray[np.int32],
    alphabets: tuple[Alphabet, ...],
    limit: float,
    state: audio_features.Predictors,
    mixture: Mixture,
) -> None:
    row, first, learning = int64(0), int64(0), net.is_learning(learner)
    for frame in range(samples.shape[0]):
        for c in range(samples.shape[1]):
            anchor = audio_features.describe_sample(state, c, limit, net.features(learner, 0, row))
            net.forward(learner, first, row, first + 1)
            value = int64(samples[frame, c])
            value = _settle(
                coder, learner, (first, row), anchor, mixture, alphabets[c], value, True, learning
            )
            samples[frame, c] = value
            audio_features.observe_sample(state, c, float(value))
            row = (row + 1) % BATCH
            if not row:
                net.end_batch(learner, first + 1)
                learning = net.is_learning(learner)
