"""A file as regions of samples and of plain bytes, and the way back from those to the file."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from utils.coding.container import Form, Header, Method
from utils.coding.layout import Layout, Span
from utils.errors import DamageError, UserError
from utils.formats import png, rasters, wav
from utils.space import Space

_PIECE_BYTES = 1 << 23


@dataclass
class Region:
    layout: Layout | None  # None for plain bytes.
    rows: int
    read: Callable[[int], bytes]  # The next so many rows.

    @property
    def row_bytes(self) -> int:
        return self.layout.row_bytes if self.layout else 1

    def pieces(self, rows: int) -> Iterator[bytes]:
        return (self.read(min(rows, self.rows - done)) for done in range(0, self.rows, rows))


@dataclass
class Content:
    """Its regions can be read once, in order."""

    form: Form
    parameter: int
    regions: list[Region]

    def pieces(self) -> Iterator[bytes]:
        for region in self.regions:
            yield from region.pieces(max(1, _PIECE_BYTES // region.row_bytes))


def _region(file: BinaryIO, offset: int, rows: int, layout: Layout | None) -> Region:
    def read(count: int) -> bytes:
        nonlocal offset
        file.seek(offset)
        wanted = count * (layout.row_bytes if layout else 1)
        if len(content := file.read(wanted)) != wanted:
            raise UserError("it shrank while it was read. Try again when it is complete")
        offset += wanted
        return content

    return Region(layout, rows, read)


def as_bytes(file: BinaryIO, size: int, layout: Layout | None = None) -> Content:
    return Content(Form.BYTES, 0, [_region(file, 0, size, layout)] * (size > 0))


def _as_png(file: BinaryIO, size: int) -> Content:
    reader = png.PngReader(file, size)
    picture, extras = reader.picture, reader.extras.pack()
    pixels = Region(picture.layout, picture.height, reader.read)
    return Content(
        Form.PNG, picture.parameter, [*as_bytes(io.BytesIO(extras), len(extras)).regions, pixels]
    )


def _around(file: BinaryIO, size: int, spans: list[Span]) -> Content:
    """A wrong guess at a span costs compression only: every byte is in exactly one region."""
    regions, at = [], 0
    for span in sorted(spans, key=lambda span: span.offset):
        if span.layout.is_supported and span.rows > 0 and at <= span.offset and span.end <= size:
            regions += [_region(file, at, span.offset - at, None)]
            regions += [_region(file, span.offset, span.rows, span.layout)]
            at = span.end
    regions.append(_region(file, at, size - at, None))
    return Content(Form.BYTES, 0, [region for region in regions if region.rows])


def take_apart(
    file: BinaryIO, size: int, exact: bool = False, space: Space | None = None
) -> Content:
    """Reading a PNG's pixels may yet raise `NotPngError`. `space` is that of the user's model."""
    if not exact:
        try:
            return _as_png(file, size)
        except png.NotPngError:
            pass
    sound = wav.find_samples(file, size)
    spans = sound or rasters.find_pnm(file, size) or rasters.find_tiff(file, size)
    content = _around(file, size, spans or rasters.find_npy(file, size, space))
    if sound and len(content.regions) == 2 and content.regions[0].rows == wav.PLAIN_HEADER_BYTES:
        file.seek(0)
        opening, span = file.read(wav.PLAIN_HEADER_BYTES), sound[0]
        rate = int.from_bytes(opening[24:28], "little")
        if opening == wav.plain_header(span.layout, span.rows, rate):
            return Content(Form.WAV, rate, content.regions[1:])
    return content


def put_together(header: Header, pieces: Iterator[bytes], out: BinaryIO) -> None:
    """Write the file whose decoded segments `pieces` yields."""
    if header.form in (Form.BYTES, Form.ARRAY):
        out.writelines(pieces)
        return
    extra = [segment for segment in header.segments if not segment.layout]
    samples = header.segments[len(extra) :]
    layout, rows = samples[0].layout if samples else None, sum(s.rows for s in samples)
    if layout is None or any(segment.layout != layout for segment in samples):
        raise DamageError(f"its segments do not make a {header.form.name} file")
    if header.form == Form.WAV:
        opening = wav.plain_header(layout, rows, header.parameter) if layout.is_audio else None
        if opening is None or extra:
            raise DamageError("it describes an impossible WAV file")
        out.write(opening)
        out.writelines(pieces)
        return
    picture = png.Picture.from_parameter(header.parameter, layout.width, rows)
    extra_bytes = sum(segment.size for segment in extra)
    if not picture.is_valid or picture.layout != layout or extra_bytes > png.MAX_EXTRA_BYTES:
        raise DamageError("it describes an impossible PNG file")
    packed = bytearray()
    while len(packed) < extra_bytes:
        packed += next(pieces)
    noisy = all(s.method == Method.MODEL and 8 * s.length > s.size for s in samples)
    writer = png.PngWriter(out, picture, png.Extras.unpack(bytes(packed)), noisy)
    for piece in pieces:
        writer.write(piece)
    writer.finish()
