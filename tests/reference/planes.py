"""Method 3: a payload's parts, one for each plane."""

import zlib

import numpy as np

from tests.reference.images import decode_image
from tests.reference.learning import IMAGE_LEVELS, SOUND_LEVELS, Learner
from tests.reference.reader import Reader
from tests.reference.sound import decode_sound
from tests.reference.streams import Stream


def decode_planes(payload, segment, model, level):
    """The segment's unsigned values, as (rows, width, channels)."""
    rows, width, channels = segment.shape
    reader = Reader(payload)
    sizes = plane_sizes(channels, segment.sound)
    parts = [reader.counted() for _ in sizes[:-1]] + [reader.rest()]
    planes = [
        decode_part(Reader(part), (rows, width, size), segment, model, level)
        for part, size in zip(parts, sizes, strict=True)
    ]
    return np.concatenate(planes, axis=2)


def plane_sizes(channels, sound):
    if sound:
        return [2] * (channels // 2) + [1] * (channels % 2)
    return [3] + [1] * (channels - 3) if channels >= 3 else [1] * channels


def decode_part(part, shape, segment, model, level):
    factor = part.varint()
    if factor == 0:
        return np.full(shape, part.varint())
    lists, bits = divmod(part.byte(), 32)
    low = -(2 ** (bits - 1)) if segment.sound else 0
    alphabets = [
        read_list(part, low, bits) if lists >> channel & 1 else range(low, low + 2**bits)
        for channel in range(shape[2])
    ]
    stream = Stream(part.rest())
    if segment.sound:
        learner = Learner(model, 1, SOUND_LEVELS[level])
        integers = decode_sound(stream, alphabets, learner, shape, low, model.radius)
        offset = 2 ** (8 * segment.sample_bytes - 1)
    else:
        learner = Learner(model, shape[2], IMAGE_LEVELS[level])
        integers = decode_image(stream, alphabets, learner, shape, 2**bits - 1, model.radius)
        offset = 0
    stream.finish()
    return integers * factor + offset


def read_list(part, low, bits):
    packed = zlib.decompress(part.counted(), wbits=-15)
    present = np.unpackbits(np.frombuffer(packed, np.uint8))[: 2**bits]
    return (low + np.flatnonzero(present)).tolist()
