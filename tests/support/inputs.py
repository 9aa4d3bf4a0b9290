"""Generated pictures, sounds and files."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def blobs(count, side=8, seed=0):
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side]
    centres = rng.uniform(2, side - 2, (2, count, 1, 1))
    return (255 * ((y - centres[0]) ** 2 + (x - centres[1]) ** 2 < 6)).astype(np.uint8)


def photo(height, width, channels=3, bits=8, seed=0):
    """Smooth shapes under grain, which the photo model codes better than any fallback."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width][..., None]
    phase = rng.uniform(0, 1, channels)
    scene = 0.5 + 0.25 * np.sin(y / 9 + phase) * np.cos(x / 13 + phase) + 0.1 * np.sin((x + y) / 4)
    scene += rng.normal(0, 0.01, (height, width, 1)) + rng.normal(0, 0.003, scene.shape)
    return np.rint(scene.clip(0, 1) * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)


def sound(frames, channels=1, bits=16, seed=0):
    rng = np.random.default_rng(seed)
    t = np.arange(frames)[:, None]
    wave = 0.3 * np.sin(t / 7 + np.arange(channels)) + 0.2 * np.sin(t / 2.3) * np.sin(t / 400)
    return np.rint((wave + rng.normal(0, 0.004, wave.shape)) * 2 ** (bits - 1)).astype(np.int32)


def png_bytes(picture, **options):
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture[..., 0] if picture.shape[2:] == (1,) else picture)
    file = io.BytesIO()
    picture.save(file, "PNG", **options)
    return file.getvalue()


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png_chunks(content):
    """Every chunk but IDAT, and whatever follows IEND."""
    at, chunks = 8, []
    while not chunks or chunks[-1][0] != b"IEND":
        length, name = struct.unpack_from(">I4s", content, at)
        chunk = (name, b"" if name == b"IDAT" else content[at + 8 : at + 8 + length])
        chunks += [chunk] * (name != b"IDAT" or chunk not in chunks)
        at += 12 + length
    return chunks, content[at:]


def riff_chunk(name, data):
    return name + struct.pack("<I", len(data)) + data + bytes(len(data) % 2)


def wav_bytes(samples, bits=16, rate=8000, before=b"", after=b""):
    channels, width = samples.shape[1], bits // 8
    words = (samples + 128 * (bits == 8)).astype("<i4")
    data = words.view(np.uint8).reshape(-1, 4)[:, :width].tobytes()
    fields = (1, channels, rate, rate * channels * width, channels * width, bits)
    body = riff_chunk(b"fmt ", struct.pack("<HHIIHH", *fields)) + before + riff_chunk(b"data", data)
    return riff_chunk(b"RIFF", b"WAVE" + body + after)


def hand_made_png(samples, depth, colour_type, interlaced, chunks=b"", hidden=b""):
    views = [samples]
    if interlaced:
        grids = zip(
            (0, 0, 4, 0, 2, 0, 1),
            (0, 4, 0, 2, 0, 1, 0),
            (8, 8, 8, 4, 4, 2, 2),
            (8, 8, 4, 4, 2, 2, 1),
            strict=True,
        )
        views = [samples[y::down, x::across] for y, x, down, across in grids]
    lines = b""
    for row in (row for view in views if view.size for row in view):
        bits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
        lines += b"\0" + np.packbits(bits.ravel()).tobytes()
    header = struct.pack(">IIBBBBB", *samples.shape[1::-1], depth, colour_type, 0, 0, interlaced)
    data = png_chunk(b"IDAT", zlib.compress(lines + hidden, 0))
    return (
        b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header) + chunks + data + png_chunk(b"IEND", b"")
    )
