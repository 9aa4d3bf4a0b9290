"""A plain decoder of `.ardm` files, written from docs/formats.md and docs/engines.md alone.

It shares no code with the product, so that it tests those pages. It omits the guarded engine.
"""

import lzma
import struct
import zlib
from collections import namedtuple

import imagecodecs
import numpy as np

from tests.reference.model_files import find_model
from tests.reference.planes import decode_planes
from tests.reference.png import build_png
from tests.reference.reader import Reader, require

BYTES, PNG, WAV, ARRAY = range(4)
STORED, LZMA, JPEG_XL, MODEL = range(4)

Segment = namedtuple(
    "Segment", "method samples sound big_endian signed shape sample_bytes size length checksum"
)


def decode(archive, model_folder):
    """The file that an archive holds."""
    file = Reader(archive)
    require(file.take(4) == b"\x89AD\x01", "not an .ardm file of version 1")
    body = Reader(file.counted())
    require(zlib.crc32(archive[: file.at]) == file.word(), "the header is damaged")
    header = archive[: file.at]

    uses_model, form = divmod(body.byte(), 16)
    require(uses_model <= 1 and form <= ARRAY, "unknown form")
    checksum = body.word()
    parameter = body.varint() if form in (PNG, WAV) else None
    model = find_model(model_folder, body.take(4)) if uses_model else None
    level = body.varint() if uses_model else None
    segments = []
    while body.left:
        segments.append(read_record(body))

    payloads = [file.take(segment.length) for segment in segments]
    if len(segments) >= 2 and sum(map(len, payloads)) >= 2**18:
        require(file.take(len(header)) == header, "the header's copy differs")
        require(file.word() == len(header), "the header's length differs")
    require(not file.left, "bytes follow the archive")

    pieces = [
        decode_segment(segment, payload, model, level)
        for segment, payload in zip(segments, payloads, strict=True)
    ]
    content = b"".join(pieces)
    require(zlib.crc32(content) == checksum, "the decoded segments fail their checksum")
    if form == PNG:
        return build_png(parameter, segments, pieces)
    if form == WAV:
        return wav_header(parameter, segments[0], len(content)) + content
    return content


def read_record(body):
    flags = body.byte()
    method = flags % 16
    require(method <= MODEL, "unknown method")
    samples, sound, big_endian, signed = (bool(flags & bit) for bit in (16, 32, 64, 128))
    layout = body.varint() if samples else 8
    channels, sample_bytes = layout // 8, layout % 8 + 1
    width = body.varint() if samples and not sound else 1
    rows = body.varint()
    size = rows * width * channels * sample_bytes
    length = size if method == STORED else body.varint()
    shape = (rows, width, channels)
    return Segment(
        method, samples, sound, big_endian, signed, shape, sample_bytes, size, length, body.word()
    )


def decode_segment(segment, payload, model, level):
    require(zlib.crc32(payload) == segment.checksum, "a payload is damaged")
    if segment.method == STORED:
        return payload
    if segment.method == LZMA:
        options = {"id": lzma.FILTER_LZMA2, "dict_size": min(max(segment.size, 2**12), 2**23)}
        return lzma.decompress(payload, lzma.FORMAT_RAW, filters=[options])
    if segment.method == JPEG_XL:
        return sample_bytes(imagecodecs.jpegxl_decode(payload).reshape(segment.shape), segment)
    return sample_bytes(decode_planes(payload, segment, model, level), segment)


def sample_bytes(values, segment):
    """Unsigned values as the segment's own type of sample."""
    flip = 2 ** (8 * segment.sample_bytes - 1) if segment.signed else 0
    order = "big" if segment.big_endian else "little"
    return b"".join(
        (value ^ flip).to_bytes(segment.sample_bytes, order) for value in np.ravel(values).tolist()
    )


def wav_header(rate, segment, size):
    channels = segment.shape[2]
    frame = channels * segment.sample_bytes
    layout = struct.pack("<HHIIHH", 1, channels, rate, rate * frame, frame, 8 * frame // channels)
    start = struct.pack("<4sI8sI", b"RIFF", size + 36, b"WAVEfmt ", 16)
    return start + layout + struct.pack("<4sI", b"data", size)
