"""Compressing one file: each band of it goes to whichever method makes it smallest."""

import shutil
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, BinaryIO

import numpy as np

from models.codec.engines import Engine, Engines, Integers
from models.codec.workers import Tick, Workers
from utils.coding import standard
from utils.coding.checksums import Checksum, checksum_of
from utils.coding.container import MAX_SEGMENT_BYTES, Header, Method, Segment
from utils.coding.layout import Layout
from utils.errors import UserError
from utils.formats.content import Content, Region, as_bytes, take_apart
from utils.formats.png import NotPngError

TEXT_LAYOUT = Layout(False, 1, 1)
_PLAIN_SEGMENT_BYTES = 1 << 23
_SMALL_IMAGE = 1 << 16  # Pixels. Below this, trying JPEG XL costs next to nothing.


@dataclass
class _Coded:
    method: Method
    rows: int
    payload: bytes


def _size(segments: list[_Coded]) -> int:
    return sum(len(segment.payload) + 12 for segment in segments)


def _plain(content: bytes, rows: int) -> _Coded:
    """LZMA, unless a quick look shows that these bytes are already compressed."""
    if len(content) < 1 << 20 or standard.estimate_deflated(content) < 0.999 * len(content):
        payload = standard.encode_lzma(content)
        if len(payload) + 3 < 0.99 * len(content):  # Stored bytes survive damage better.
            return _Coded(Method.LZMA, rows, payload)
    return _Coded(Method.STORED, rows, content)


def _looks_drawn(values: Integers) -> bool:
    """Repeats, exact ramps or few colours, where JPEG XL may beat a model of photographs."""
    rows = np.arange(1, len(values), max(1, len(values) // 64))
    if values.shape[0] * values.shape[1] < _SMALL_IMAGE or not len(rows):
        return True
    mixer = np.array([1, 1 << 16, 1 << 32, 1 << 47][: values.shape[2]])
    here, above = values[rows] @ mixer, values[rows - 1] @ mixer
    repeats = (here == above) | (here == np.roll(here, 1, axis=1))
    on_a_ramp = here - above == np.roll(here - above, 1, axis=1)
    few_colours = np.count_nonzero(np.diff(np.sort(here, axis=None))) < min(1024, here.size // 16)
    return bool(repeats.mean() > 0.3 or on_a_ramp.mean() > 0.5 or few_colours)


@dataclass
class Packer:
    engines: Engines
    workers: Workers
    exact: bool = False

    def pack(
        self, source: BinaryIO, size: int, out: BinaryIO, tick: Tick, scratch: str | None = None
    ) -> Header:
        """The result is never more than a bare header larger than the source."""
        own = self.engines.own
        if own and own.space.kind == "text":
            content = as_bytes(source, size, TEXT_LAYOUT)
        else:
            content = take_apart(source, size, self.exact, own.space if own else None)
        attempts = [content] + [as_bytes(source, size)] * any(r.layout for r in content.regions)
        for attempt in attempts:
            # The header lists the payloads' lengths, so they wait here until all are known.
            with tempfile.SpooledTemporaryFile(MAX_SEGMENT_BYTES, dir=scratch) as spool:
                try:
                    header = self._code(attempt, spool, tick)
                except NotPngError:
                    continue
                if header.file_bytes <= _stored_header(size, 0).file_bytes:
                    front, back = header.frame()
                    out.write(front)
                    spool.seek(0)
                    shutil.copyfileobj(spool, out)
                    out.write(back)
                    return header
        return _store(source, size, out)

    def _code(self, content: Content, spool: IO[bytes], tick: Tick) -> Header:
        header, whole = Header(content.form, content.parameter), Checksum()
        total = sum(region.rows * region.row_bytes for region in content.regions)
        first = next((r.layout for r in content.regions if r.layout), None)
        engine = self.engines.for_encoding(first) if first else None

        for region in content.regions:
            usable = engine if engine and region.layout and engine.accepts(region.layout) else None
            for coded in self._region(region, usable, whole, lambda done: tick(done / total)):
                spool.write(coded.payload)
                checksum = zlib.crc32(coded.payload)
                segment = Segment(
                    coded.method, region.layout, coded.rows, len(coded.payload), checksum
                )
                header.segments.append(segment)
                if engine and coded.method == Method.MODEL:
                    header.model_id, header.setting = engine.model.id, engine.setting
        header.checksum = whole.value
        return header

    def _region(
        self,
        region: Region,
        engine: Engine | None,
        checksum: Checksum,
        tick: Tick,
    ) -> Iterator[_Coded]:
        layout, row_bytes = region.layout, region.row_bytes
        if engine is None or layout is None:
            pieces = checksum.follow(region.pieces(max(1, _PLAIN_SEGMENT_BYTES // row_bytes)))
            for coded in self.workers.in_order(lambda p: _plain(p, len(p) // row_bytes), pieces):
                tick(coded.rows * row_bytes)
                yield coded
            return
        most = MAX_SEGMENT_BYTES // row_bytes
        rows = min(engine.rows_per_segment(layout, region.rows), most)
        for band in checksum.follow(
            region.pieces(most if region.rows <= most else most // rows * rows)
        ):
            yield from self._band(band, rows, layout, engine, tick)

    def _band(
        self, band: bytes, rows: int, layout: Layout, engine: Engine, tick: Tick
    ) -> list[_Coded]:
        """The model codes a band in several segments, and the standard codecs in one."""

        def by_model(start: int) -> _Coded:
            content = band[start : start + rows * layout.row_bytes]
            values = layout.read(content)
            (payload,) = engine.encode([values], layout)
            if payload is None or len(payload) >= len(content):
                return _plain(content, len(values))
            return _Coded(Method.MODEL, len(values), payload)

        best = []
        for coded in self.workers.in_order(by_model, range(0, len(band), rows * layout.row_bytes)):
            best.append(coded)
            tick(coded.rows * layout.row_bytes)
        height = len(band) // layout.row_bytes
        deflated = standard.estimate_deflated(band)
        if standard.suits_jpeg_xl(layout) and layout != TEXT_LAYOUT:
            values = layout.read(band)
            # Real photographs have noise: they take over a bit a sample, and deflate badly.
            unlike_photograph = 8 * _size(best) < values.size or deflated < 1.2 * _size(best)
            if self.engines.level == "max" or unlike_photograph or _looks_drawn(values):
                payload = self.workers.submit(standard.encode_jpeg_xl, values, layout).result()
                if payload is not None:
                    best = min(best, [_Coded(Method.JPEG_XL, height, payload)], key=_size)
        # LZMA sees repeats that deflate's short window does not, hence the generous margin.
        if deflated < (1.25 if _size(best) > len(band) / 16 else 8) * _size(best):
            best = min(best, [self.workers.submit(_plain, band, height).result()], key=_size)
        return best


def _stored_header(size: int, checksum: int) -> Header:
    segments = [Segment(Method.STORED, None, size, size, checksum)] if size else []
    return Header(checksum=checksum, segments=segments)


def _store(source: BinaryIO, size: int, out: BinaryIO) -> Header:
    header = _stored_header(size, checksum_of(as_bytes(source, size).pieces()))
    out.write(header.frame()[0])
    written = Checksum()
    out.writelines(written.follow(as_bytes(source, size).pieces()))
    if written.value != header.checksum:
        raise UserError("it changed while it was read. Try again when it is complete")
    return header
