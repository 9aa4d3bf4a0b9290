"""The `.ardm` file: a header that lists segments, then their payloads.

docs/formats.md gives the layout byte by byte.
"""

import os
import zlib
from dataclasses import dataclass, field
from enum import IntEnum
from typing import BinaryIO

from utils.coding import varints
from utils.coding.layout import MAX_CHANNELS, MAX_ROW_BYTES, Layout
from utils.errors import DamageError, UserError

MAGIC, VERSION = b"\x89AD", 1
SUFFIX = ".ardm"
MAX_SEGMENT_BYTES = 1 << 25  # When decoded. A stored segment is streamed, and has no limit.
MAX_HEADER_BYTES = 1 << 24
_SPARE_HEADER_FROM = 1 << 18  # Bytes of payload from which the header is repeated at the end.
MODEL_ID_BYTES = 4


class Form(IntEnum):
    """How the decoded segments become a file."""

    BYTES = 0  # One after another.
    PNG = 1  # Other chunks, then pixels. The parameter packs depth, colour type and interlacing.
    WAV = 2  # After the plain 44-byte header. The parameter is the sample rate.
    ARRAY = 3  # As BYTES: a `.npy` file, which the Python API hands back as an array.


_HAS_PARAMETER = (Form.PNG, Form.WAV)


class Method(IntEnum):
    STORED = 0
    LZMA = 1
    JPEG_XL = 2
    MODEL = 3


@dataclass(frozen=True)
class Segment:
    method: Method
    layout: Layout | None  # None for plain bytes, whose rows are single bytes.
    rows: int
    length: int  # Of the payload,
    checksum: int  # and its CRC-32.

    @property
    def size(self) -> int:
        """Bytes when decoded."""
        return self.rows * (self.layout.row_bytes if self.layout else 1)


@dataclass
class Header:
    form: Form = Form.BYTES
    parameter: int = 0
    checksum: int = 0  # The CRC-32 of all decoded segments.
    model_id: bytes = b""
    setting: int = 0  # The level or the budget; the model says which.
    segments: list[Segment] = field(default_factory=list)

    @property
    def payload_bytes(self) -> int:
        return sum(segment.length for segment in self.segments)

    def frame(self) -> tuple[bytes, bytes]:
        """The bytes before and after the payloads."""
        body = bytes([self.form | bool(self.model_id) << 4]) + _word(self.checksum)
        body += varints.pack(self.parameter) if self.form in _HAS_PARAMETER else b""
        body += self.model_id + varints.pack(self.setting) if self.model_id else b""
        body += b"".join(map(_pack_segment, self.segments))
        if len(body) > MAX_HEADER_BYTES:
            raise UserError("it needs more segments than a header can list. Split the file")
        front = MAGIC + bytes([VERSION]) + varints.sized(body)
        front += _word(zlib.crc32(front))
        spare = len(self.segments) > 1 and self.payload_bytes >= _SPARE_HEADER_FROM
        return front, front + _word(len(front)) if spare else b""

    @property
    def file_bytes(self) -> int:
        return self.payload_bytes + sum(map(len, self.frame()))


def _word(number: int) -> bytes:
    return number.to_bytes(4, "little")


def _pack_segment(segment: Segment) -> bytes:
    layout, numbers = segment.layout, []
    flags = int(segment.method)
    if layout:
        flags |= 16 | layout.is_audio << 5 | layout.big_endian << 6 | layout.signed << 7
        numbers = [layout.channels << 3 | layout.sample_bytes - 1]
        numbers += [] if layout.is_audio else [layout.width]
    numbers += [segment.rows] + [segment.length] * (segment.method != Method.STORED)
    return bytes([flags]) + varints.pack(*numbers) + _word(segment.checksum)


def _read_segment(reader: varints.Reader) -> Segment:
    (flags,) = reader.take(1)
    if flags & 15 > max(Method) or (flags >> 4 > 0 and not flags & 16):
        raise UserError("a segment has an unknown method. Upgrade ardm to read it")
    method, layout = Method(flags & 15), None
    if flags & 16:
        channels, code = divmod(reader.number(MAX_CHANNELS << 3 | 7, "a channel count"), 8)
        width = 1 if flags & 32 else reader.number(MAX_ROW_BYTES, "an image's width")
        layout = Layout(bool(flags & 32), width, channels, code + 1, bool(flags & 64), flags >= 128)
        if not layout.is_supported:
            raise DamageError("a segment's rows are empty or over the size limit")
    elif method in (Method.JPEG_XL, Method.MODEL):
        raise DamageError("a segment of samples has no layout")
    rows = reader.number()
    size = rows * (layout.row_bytes if layout else 1)
    if not size or (size > MAX_SEGMENT_BYTES and (layout or method != Method.STORED)):
        raise DamageError(f"a segment claims {size:,} bytes; the limit is {MAX_SEGMENT_BYTES:,}")
    length = size if method == Method.STORED else reader.number(2 * MAX_SEGMENT_BYTES, "a payload")
    return Segment(method, layout, rows, length, int.from_bytes(reader.take(4), "little"))


def _parse(body: bytes) -> Header:
    reader = varints.Reader(body)
    (flags,) = reader.take(1)
    if flags & ~16 > max(Form):
        raise UserError("its header names an unknown form. Upgrade ardm to read it")
    header = Header(Form(flags & 15), checksum=int.from_bytes(reader.take(4), "little"))
    if header.form in _HAS_PARAMETER:
        header.parameter = reader.number((1 << 32) - 1)
    if flags & 16:
        header.model_id, header.setting = reader.take(MODEL_ID_BYTES), reader.number(1 << 31)
    while reader.remaining:
        header.segments.append(_read_segment(reader))
    if bool(header.model_id) != any(s.method == Method.MODEL for s in header.segments):
        raise DamageError("its header and segments disagree about the model")
    return header


def read_header(file: BinaryIO) -> Header:
    """Read from the file's position, and leave it at the first payload."""
    start = file.tell()
    opening = file.read(8)
    if opening[:3] != MAGIC[: len(opening)] or not opening:
        raise DamageError("it is not an .ardm file, or its first bytes are damaged")
    if len(opening) < 8:
        raise DamageError("it is cut short inside its header")
    reader = varints.Reader(opening[4:])
    length = reader.number(MAX_HEADER_BYTES, "its header's length")
    body_at = 8 - reader.remaining
    file.seek(start)
    front = file.read(body_at + length + 4)
    if len(front) < body_at + length + 4:
        raise DamageError("it is cut short, or its header is damaged")
    if _word(zlib.crc32(front[:-4])) != front[-4:]:
        raise DamageError("its header fails its checksum")
    if front[3] != VERSION:
        raise UserError(f"it has format version {front[3]}. Upgrade ardm to read it")
    header = _parse(front[body_at:-4])
    if header.frame()[0] != front:
        raise DamageError("its header is not in canonical form")
    return header


def read_spare_header(file: BinaryIO) -> Header:
    """The copy at the end of a large file. Leaves the file at the first payload."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 4))
    length = int.from_bytes(file.read(4), "little")
    file.seek(max(1, size - 4 - length))
    header = read_header(file)
    file.seek(length)
    return header


def check_ending(file: BinaryIO, header: Header) -> None:
    """The file has the promised length and spare header. Leaves it at the first payload."""
    front, back = header.frame()
    missing = header.file_bytes - file.seek(0, os.SEEK_END)
    if missing > 0:
        raise DamageError(f"it is cut short by {missing:,} of {header.file_bytes:,} bytes")
    if missing < 0:
        raise DamageError(f"it has {-missing:,} stray bytes at its end")
    file.seek(len(front) + header.payload_bytes)
    if file.read() != back:
        raise DamageError("the spare header at its end is damaged")
    file.seek(len(front))
