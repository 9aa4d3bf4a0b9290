"""Form 1: building a PNG around the decoded segments."""

import struct
import zlib

import numpy as np

from tests.reference.reader import Reader

PALETTE = 3
# Each pass's first row, first column, step down and step across.
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def build_png(parameter, segments, pieces):
    colour_type, depth, interlaced = parameter % 8, 2 ** (parameter // 8 % 8), parameter // 64
    plain, strips = b"", []
    for segment, piece in zip(segments, pieces, strict=True):
        if segment.samples:
            dtype = (">" if segment.big_endian else "<") + f"u{segment.sample_bytes}"
            strips.append(np.frombuffer(piece, dtype).reshape(segment.shape))
        else:
            plain += piece
    before, after, tail = read_chunks(plain) if plain else ([], [], b"")
    picture = np.concatenate(strips)
    if colour_type == PALETTE:
        picture = palette_indices(dict(before)[b"PLTE"], depth)[picture]

    height, width, _ = picture.shape
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    pixels = zlib.compress(scanlines(picture, depth, interlaced))
    chunks = [(b"IHDR", header), *before, (b"IDAT", pixels), *after, (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*pair) for pair in chunks) + tail


def read_chunks(plain):
    """The other chunks before and after the pixels, and whatever followed IEND."""
    reader = Reader(plain)
    before, after = reader.varint() - 1, reader.varint()
    chunks = [(reader.take(4), reader.counted()) for _ in range(before + after)]
    return chunks[:before], chunks[before:], reader.rest()


def palette_indices(palette, depth):
    """The palette index that each sample stands for."""
    entries = np.frombuffer(palette, np.uint8).reshape(-1, 3)[: 2**depth]
    order = np.argsort(entries @ np.array([299, 587, 114]), kind="stable")
    return np.concatenate([order, np.arange(len(order), 256)])


def scanlines(picture, depth, interlaced):
    passes = [picture[y::down, x::across] for y, x, down, across in ADAM7]
    rows = [row for view in (passes if interlaced else [picture]) if view.size for row in view]
    bits = [row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1 for row in rows]
    return b"".join(b"\0" + np.packbits(line).tobytes() for line in bits)


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
