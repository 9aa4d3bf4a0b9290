"""Decompressing one file, with every checksum checked, or salvaging what is left of it."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from models.codec.engines import Engine, Engines
from models.codec.workers import Tick, Workers
from utils.coding import container, standard
from utils.coding.checksums import Checksum, read_pieces
from utils.coding.container import MAX_SEGMENT_BYTES, Form, Header, Method, Segment
from utils.errors import DamageError
from utils.formats.content import put_together


def decode_segment(segment: Segment, payload: bytes, engine: Engine | None) -> bytes:
    if len(payload) < segment.length:
        raise DamageError("it is cut short")
    if zlib.crc32(payload) != segment.checksum:
        raise DamageError("it fails its checksum")
    layout = segment.layout
    if segment.method == Method.STORED:
        content = payload
    elif segment.method == Method.LZMA:
        content = standard.decode_lzma(payload, segment.size)
    elif segment.method == Method.JPEG_XL and layout and standard.suits_jpeg_xl(layout):
        content = layout.write(standard.decode_jpeg_xl(payload, segment.rows, layout))
    elif segment.method == Method.MODEL and layout and engine and engine.accepts(layout):
        content = layout.write(engine.decode([payload], [segment.rows], layout)[0])
    else:
        raise DamageError("its method does not fit its samples")
    if len(content) != segment.size:
        raise DamageError("it decodes to the wrong length")
    return content


def _blank(segment: Segment) -> bytes:
    if not (layout := segment.layout):
        return bytes(segment.size)
    return layout.write(np.full((1, layout.width, layout.channels), layout.zero)) * segment.rows


def _place(header: Header, number: int) -> str:
    """Which part of the original a segment holds."""
    segment, earlier = header.segments[number], header.segments[:number]
    if not segment.layout:
        first = sum(s.size for s in earlier)
        part = f"bytes {first:,} to {first + segment.size - 1:,}"
        return "the metadata" if header.form == Form.PNG else part
    first = sum(s.rows for s in earlier if s.layout == segment.layout)
    unit = "frames" if segment.layout.is_audio else "rows"
    return f"{unit} {first:,} to {first + segment.rows - 1:,}"


@dataclass
class Unpacker:
    """For one archive. With `salvage`, damage is listed in `losses` instead of raised."""

    engines: Engines
    workers: Workers
    archive: BinaryIO
    path: Path | None = None  # A model file may lie beside it.
    salvage: bool = False
    losses: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._blanked: set[int] = set()
        self.archive.seek(0)
        try:
            self.header = container.read_header(self.archive)
        except DamageError as error:
            if not self.salvage:
                raise
            try:
                self.header = container.read_spare_header(self.archive)
            except DamageError:
                raise DamageError(f"{error}, and no spare header survives") from None
            self.losses.append(f"{error}, but its spare header is intact")
        self._start = self.archive.tell()
        try:
            container.check_ending(self.archive, self.header)
        except DamageError as error:
            self._lose(str(error))

    @property
    def intact_share(self) -> float:
        """Of the samples, or if there are none of the bytes, once they have been unpacked."""
        segments = list(enumerate(self.header.segments))
        sizes = {n: s.size for n, s in segments if s.layout} or {n: s.size for n, s in segments}
        return 1 - sum(sizes.get(number, 0) for number in self._blanked) / (
            sum(sizes.values()) or 1
        )

    def _lose(self, what: str) -> None:
        if not self.salvage:
            raise DamageError(what)
        self.losses.append(what)

    def _streamed(self, segment: Segment) -> Iterator[bytes]:
        """A file that was stored whole, and may be larger than memory."""
        checksum = Checksum()
        yield from checksum.follow(read_pieces(self.archive, segment.length))
        if checksum.value != segment.checksum:
            self._lose("its stored bytes fail their checksum, so some of them are wrong")

    def _decoded(self) -> Iterator[bytes]:
        header = self.header
        if [(s.method, s.layout) for s in header.segments] == [(Method.STORED, None)]:
            yield from self._streamed(header.segments[0])
            return
        if any(segment.size > MAX_SEGMENT_BYTES for segment in header.segments):
            raise DamageError(f"a segment is over the limit of {MAX_SEGMENT_BYTES:,} bytes")
        engine = self.engines.for_decoding(header, self.path)

        def attempt(item: tuple[Segment, bytes]) -> bytes | DamageError:
            try:
                return decode_segment(*item, engine)
            except DamageError as error:
                return error

        items = ((segment, self.archive.read(segment.length)) for segment in header.segments)
        for number, result in enumerate(self.workers.in_order(attempt, items)):
            if isinstance(result, DamageError):
                self._lose(f"the segment with {_place(header, number)} is damaged: {result}")
                self._blanked.add(number)
                result = _blank(header.segments[number])
            yield result

    def pieces(self, tick: Tick) -> Iterator[bytes]:
        self.archive.seek(self._start)
        checksum, total = Checksum(), sum(segment.size for segment in self.header.segments)
        for piece in checksum.follow(self._decoded()):
            tick(len(piece) / total)
            yield piece
        if checksum.value != self.header.checksum and not self.losses:
            self._lose("its decoded content fails its checksum")

    def unpack(self, out: BinaryIO, tick: Tick) -> None:
        put_together(self.header, self.pieces(tick), out)
