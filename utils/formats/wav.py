"""Finding the PCM samples in a WAV file: plain, extensible, broadcast, RF64 or big-endian."""

import struct
from typing import BinaryIO

from utils.coding.layout import Layout, Span

PLAIN_HEADER_BYTES = 44
_PCM, _EXTENSIBLE = 1, 0xFFFE
_MAX_CHUNKS = 4096


def _layout(chunk: bytes, order: str) -> Layout | None:
    if len(chunk) < 16:
        return None
    tag, channels, _, _, frame_bytes, _ = struct.unpack_from(f"{order}HHIIHH", chunk)
    if tag == _EXTENSIBLE and len(chunk) >= 28:
        (tag,) = struct.unpack_from(f"{order}I", chunk, 24)
    if tag != _PCM or not channels or frame_bytes % channels:
        return None
    width = frame_bytes // channels
    return Layout(True, 1, channels, width, order == ">", width > 1) if 1 <= width <= 3 else None


def find_samples(file: BinaryIO, size: int) -> list[Span]:
    """Stated lengths are taken as hints, since recorders that stop early leave them wrong."""
    file.seek(0)
    opening = file.read(12)
    if opening[:4] not in (b"RIFF", b"RIFX", b"RF64", b"BW64") or opening[8:] != b"WAVE":
        return []
    order = ">" if opening[:4] == b"RIFX" else "<"
    layout, long_length, at = None, 0, 12
    for _ in range(_MAX_CHUNKS):
        file.seek(at)
        if len(chunk := file.read(48)) < 8:
            break
        name, length = struct.unpack_from(f"{order}4sI", chunk)
        if name == b"fmt ":
            layout = _layout(chunk[8 : 8 + length], order)
        elif name == b"ds64":
            long_length = int.from_bytes(chunk[16:24], "little")
        elif name == b"data" and layout:
            length = long_length if length == 0xFFFFFFFF else length
            available = size - at - 8
            # An unfinished file says zero, and one past 4 GB says its length modulo that.
            unknown = not length or available - length >= 1 << 32
            usable = available if unknown else min(length, available)
            return [Span(at + 8, usable // layout.row_bytes, layout)]
        at += 8 + length
        # A chunk of odd length is followed by a zero, which some writers leave out.
        if length & 1 and at < size:
            file.seek(at)
            at += file.read(1) == b"\0"
    return []


def plain_header(layout: Layout, frames: int, rate: int) -> bytes | None:
    """The 44 bytes that most programs write, or None if these samples cannot follow them."""
    size, frame = frames * layout.row_bytes, layout.row_bytes
    if size + 36 >= 1 << 32 or rate * frame >= 1 << 32:
        return None
    fields = (_PCM, layout.channels, rate, rate * frame, frame, 8 * layout.sample_bytes)
    chunks = (b"RIFF", size + 36, b"WAVEfmt ", 16, *fields, b"data", size)
    return struct.pack("<4sI8sIHHIIHH4sI", *chunks)
