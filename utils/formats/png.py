"""PNG taken apart into its samples and its other chunks, and put together again.

Libraries hide what must survive here: they expand palettes, drop unknown chunks or cut 16 bits
to 8. Both directions stream, except that an interlaced image is held in memory.
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from utils.coding import varints
from utils.coding.layout import Layout
from utils.formats.png_filters import Bytes, pack_bits, passes, refilter, spread_bits, unfilter

SIGNATURE = b"\x89PNG\r\n\x1a\n"
MAX_EXTRA_BYTES = 1 << 26
MAX_INTERLACED_BYTES = 1 << 29
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}
_PALETTE, _PIECE = 3, 1 << 20
_BEST_DEFLATE_RATIO = 1032
_SIGNATURES = (b"dSIG", b"caBX")  # They sign the very bytes, so those must stay.
_OFFSETS = b"iDOT"  # Apple's index into the compressed data, which would be wrong afterwards.
Chunk = tuple[bytes, bytes]


class NotPngError(Exception):
    """The file is no regular PNG, so it has to be kept byte for byte."""


@dataclass(frozen=True)
class Picture:
    """What IHDR says."""

    width: int
    height: int
    depth: int
    colour_type: int
    interlaced: bool

    @property
    def is_valid(self) -> bool:
        return (
            self.depth in _DEPTHS.get(self.colour_type, ())
            and 0 < self.height < 1 << 31
            and self.layout.is_supported
            and not (self.interlaced and self.height * self.layout.row_bytes > MAX_INTERLACED_BYTES)
        )

    @property
    def layout(self) -> Layout:
        """Samples of under 8 bits get a byte each."""
        wide = self.depth == 16
        return Layout(False, self.width, _CHANNELS[self.colour_type], 1 + wide, wide)

    @property
    def pixel_bytes(self) -> int:
        return self.layout.row_bytes // self.width

    @property
    def parameter(self) -> int:
        return self.interlaced << 6 | (self.depth.bit_length() - 1) << 3 | self.colour_type

    @classmethod
    def from_parameter(cls, parameter: int, width: int, height: int) -> "Picture":
        return cls(width, height, 1 << (parameter >> 3 & 7), parameter & 7, bool(parameter >> 6))

    def blank(self) -> Bytes:
        return np.zeros((self.height, self.width, self.pixel_bytes), np.uint8)


@dataclass
class Extras:
    """Everything in the file but IHDR, IDAT and IEND."""

    before: list[Chunk]
    after: list[Chunk]
    trailing: bytes = b""

    def pack(self) -> bytes:
        if not (self.before or self.after or self.trailing):
            return b""
        chunks = (name + varints.sized(data) for name, data in self.before + self.after)
        return (
            varints.pack(len(self.before) + 1, len(self.after)) + b"".join(chunks) + self.trailing
        )

    @classmethod
    def unpack(cls, content: bytes) -> "Extras":
        if content[:1] in (b"", b"\0"):  # There were none, or salvage has put zeros in their place.
            return cls([], [])
        reader = varints.Reader(content)
        counts = reader.number() - 1, reader.number()
        before, after = ([(reader.take(4), reader.sized()) for _ in range(n)] for n in counts)
        return cls(before, after, reader.rest())

    def palette_order(self, picture: Picture) -> Bytes:
        """Indices from dark to light. Renumbered so, a palette image is smooth like a grey one."""
        palette = dict(self.before).get(b"PLTE", b"") if picture.colour_type == _PALETTE else b""
        count = min(len(palette) // 3, 256, 1 << picture.depth)
        brightness = np.frombuffer(palette, np.uint8, 3 * count).reshape(-1, 3) @ [299, 587, 114]
        return np.array(np.r_[np.argsort(brightness, kind="stable"), count:256], np.uint8)


class PngReader:
    """Checks every chunk at once, and then inflates rows on demand."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self.extras = Extras([], [])
        self._data: list[tuple[int, int]] = []  # Offset and length of each IDAT.
        file.seek(0)
        if file.read(8) != SIGNATURE:
            raise NotPngError
        name, header = self._chunk(size)
        if name != b"IHDR" or len(header) != 13 or header[10:] not in (b"\0\0\0", b"\0\0\1"):
            raise NotPngError
        self.picture = Picture(*struct.unpack(">IIBB2x?", header))
        if not self.picture.is_valid:
            raise NotPngError
        self._scan(size)
        bits = self.picture.height * self.picture.width * self.picture.depth
        if bits // 8 > _BEST_DEFLATE_RATIO * sum(length for _, length in self._data):
            raise NotPngError
        if self.picture.colour_type == _PALETTE and b"PLTE" not in dict(self.extras.before):
            raise NotPngError
        self._inflater, self._pieces = zlib.decompressobj(), self._compressed()
        self._renumber = np.argsort(self.extras.palette_order(self.picture)).astype(np.uint8)
        self._previous: Bytes | None = None
        self._whole: Bytes | None = None
        self._row = 0

    def _chunk(self, size: int) -> Chunk:
        """An IDAT is checked and noted, but its data is not returned."""
        opening, start = self._file.read(8), self._file.tell()
        length, name = int.from_bytes(opening[:4], "big"), opening[4:]
        if start + length + 4 > size or (name != b"IDAT" and length > MAX_EXTRA_BYTES):
            raise NotPngError
        checksum, data = zlib.crc32(name), b""
        for done in range(0, length, MAX_EXTRA_BYTES):
            data = self._file.read(min(MAX_EXTRA_BYTES, length - done))
            checksum = zlib.crc32(data, checksum)
        if self._file.read(4) != checksum.to_bytes(4, "big"):
            raise NotPngError
        if name == b"IDAT":
            self._data.append((start, length))
        return name, b"" if name == b"IDAT" else data

    def _scan(self, size: int) -> None:
        extras, total = self.extras, 0
        while (chunk := self._chunk(size)) != (b"IEND", b""):
            total += len(chunk[1]) + 64 * (chunk[0] != b"IDAT")
            if total > MAX_EXTRA_BYTES or (chunk[0] == b"IDAT" and extras.after):
                raise NotPngError
            if chunk[0] in _SIGNATURES:
                raise NotPngError
            if chunk[0] not in (b"IDAT", _OFFSETS):
                (extras.after if self._data else extras.before).append(chunk)
        if total + size - self._file.tell() > MAX_EXTRA_BYTES - 64:
            raise NotPngError
        extras.trailing = self._file.read()

    def _compressed(self) -> Iterator[bytes]:
        for start, length in self._data:
            for done in range(0, length, _PIECE):
                self._file.seek(start + done)
                yield self._file.read(min(_PIECE, length - done))

    def _inflate(self, count: int) -> bytearray:
        """Fewer bytes than `count` only at the end of the data."""
        content = bytearray()
        while len(content) < count and not self._inflater.eof:
            piece = self._inflater.unconsumed_tail or next(self._pieces, b"")
            try:
                more = self._inflater.decompress(piece, count - len(content))
            except zlib.error:
                raise NotPngError from None
            if not (piece or more):
                break
            content += more
        return content

    def _rows(self, count: int, width: int) -> Bytes:
        picture = self.picture
        size = -(-width * picture.layout.channels * picture.depth // 8)
        content = self._inflate(count * (size + 1))
        if len(content) < count * (size + 1) or max(content[:: size + 1]) > 4:
            raise NotPngError
        lines = np.frombuffer(content, np.uint8).reshape(count, size + 1)
        previous = np.zeros(size, np.uint8) if self._previous is None else self._previous
        rows = unfilter(lines, previous, picture.pixel_bytes)
        self._previous = rows[-1].copy()
        rows = spread_bits(rows, picture.depth, width) if picture.depth < 8 else rows
        return self._renumber[rows] if picture.colour_type == _PALETTE else rows

    def read(self, count: int) -> bytes:
        """The next rows, in the picture's layout."""
        picture = self.picture
        if picture.interlaced and self._whole is None:
            self._whole = picture.blank()
            for view in passes(self._whole):
                self._previous = None
                view[:] = self._rows(*view.shape[:2]).reshape(view.shape)
        start, self._row = self._row, self._row + count
        rows = (
            self._rows(count, picture.width)
            if self._whole is None
            else self._whole[start : self._row]
        )
        # Anything hidden after the last row would be lost with the pixels' recoding.
        if self._row == picture.height and (
            self._inflate(1)
            or not self._inflater.eof
            or self._inflater.unused_data
            or any(self._pieces)
        ):
            raise NotPngError
        return rows.tobytes()


class PngWriter:
    def __init__(self, file: BinaryIO, picture: Picture, extras: Extras, noisy: bool) -> None:
        self._file, self._picture, self._extras = file, picture, extras
        self._order = extras.palette_order(picture)
        # Noise has no repeats to find, and Paeth's filter suits it: that is four times as quick.
        self._filters = (4, 5) if noisy else (0, 5)
        self._deflater = zlib.compressobj(5, strategy=zlib.Z_RLE if noisy else 0)
        self._previous: Bytes | None = None
        self._held = bytearray()
        file.write(SIGNATURE)
        fields = (picture.width, picture.height, picture.depth, picture.colour_type)
        self._write_chunks([(b"IHDR", struct.pack(">IIBB2x?", *fields, picture.interlaced))])
        if picture.colour_type == _PALETTE and not extras.before:  # Salvaged without its palette.
            greys = np.linspace(0, 255, 1 << picture.depth).astype(np.uint8).repeat(3)
            self._write_chunks([(b"PLTE", greys.tobytes())])
        self._write_chunks(extras.before)

    def _write_chunks(self, chunks: list[Chunk]) -> None:
        for name, data in chunks:
            checksum = zlib.crc32(data, zlib.crc32(name))
            self._file.write(
                len(data).to_bytes(4, "big") + name + data + checksum.to_bytes(4, "big")
            )

    def _write_data(self, data: bytes) -> None:
        self._write_chunks(
            [(b"IDAT", data[at : at + _PIECE]) for at in range(0, len(data), _PIECE)]
        )

    def _write_rows(self, rows: Bytes) -> None:
        picture = self._picture
        indexed = picture.colour_type == _PALETTE
        rows = self._order[rows] if indexed else rows
        rows = pack_bits(rows, picture.depth) if picture.depth < 8 else rows.copy()
        previous = np.zeros_like(rows[0]) if self._previous is None else self._previous
        kinds = (0, 1) if indexed or picture.depth < 8 else self._filters  # None helps these.
        self._write_data(
            self._deflater.compress(refilter(rows, previous, picture.pixel_bytes, kinds).data)
        )
        self._previous = rows[-1].copy()

    def write(self, content: bytes) -> None:
        """Whole rows, in the picture's layout."""
        if self._picture.interlaced:
            self._held += content
        else:
            self._write_rows(
                np.frombuffer(content, np.uint8).reshape(-1, self._picture.layout.row_bytes)
            )

    def finish(self) -> None:
        picture = self._picture
        if picture.interlaced:
            whole = np.frombuffer(self._held, np.uint8).reshape(picture.height, picture.width, -1)
            for view in passes(whole):
                self._previous = None
                self._write_rows(view.reshape(len(view), -1))
        self._write_data(self._deflater.flush())
        self._write_chunks([*self._extras.after, (b"IEND", b"")])
        self._file.write(self._extras.trailing)
