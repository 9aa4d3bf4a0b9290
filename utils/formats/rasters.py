"""Finding the raw samples in PGM, PPM, uncompressed TIFF and NumPy files."""

import logging
import math
import re
import warnings
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from utils.coding.layout import Layout, Span
from utils.space import Space

_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_PNM = re.compile(rb"P([56])%b(\d{1,9})%b(\d{1,9})%b(\d{1,5})\s" % (_GAP, _GAP, _GAP))
_MAX_PAGES = 10_000


def find_pnm(file: BinaryIO, size: int) -> list[Span]:
    """A file may hold several images, one after another."""
    spans: list[Span] = []
    while len(spans) < _MAX_PAGES and (at := spans[-1].end if spans else 0) < size:
        file.seek(at)
        if not (match := _PNM.match(file.read(1 << 16))):
            break
        kind, width, height, top = map(int, match.groups())
        layout = Layout(False, width, 1 if kind == 5 else 3, 1 + (top > 255), top > 255)
        if not layout.is_supported:
            break
        start = at + match.end()
        spans.append(Span(start, min(height, (size - start) // layout.row_bytes), layout))
    return spans


def _page_spans(page: Any, big_endian: bool) -> list[Span]:
    """Neighbouring strips or tiles join into one span."""
    if page.compression != 1 or page.bitspersample not in (8, 16) or page.sampleformat > 2:
        return []
    width = page.tilewidth or page.imagewidth
    channels = page.samplesperpixel if page.planarconfig == 1 else 1
    sample_bytes = page.bitspersample // 8
    layout = Layout(
        False, int(width), int(channels), sample_bytes, big_endian, page.sampleformat == 2
    )
    spans: list[Span] = []
    for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True):
        rows = int(count) // layout.row_bytes
        if spans and spans[-1].end == offset:
            spans[-1] = replace(spans[-1], rows=spans[-1].rows + rows)
        else:
            spans.append(Span(int(offset), rows, layout))
    return spans


def find_tiff(file: BinaryIO, size: int) -> list[Span]:
    file.seek(0)
    if file.read(4) not in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        return []
    import tifffile

    logging.getLogger("tifffile").disabled = True
    file.seek(0)
    spans: list[Span] = []
    try:
        with tifffile.TiffFile(file, name="input.tif", _multifile=False) as tiff:
            for _, page in zip(range(_MAX_PAGES), tiff.pages, strict=False):
                spans += _page_spans(page, tiff.byteorder == ">")
    except Exception:  # Whatever is not understood is kept as plain bytes.
        pass
    return spans


def _array_layout(
    shape: tuple[int, ...], dtype: np.dtype[Any], space: Space | None
) -> Layout | None:
    """With a model's `space`, a stack of its examples. Otherwise sound or an image, by type."""
    size, big_endian = dtype.itemsize, dtype.str[0] == ">"
    if space and space.kind != "audio":
        tails = [space.shape] + [space.shape[:-1]] * (space.channels == 1)
        if any(shape[-len(tail) :] == tail for tail in tails):
            width = space.shape[1] if len(space.shape) == 3 else 1
            return Layout(False, width, space.channels, size, big_endian)
    if dtype.str[1:] == "i2" and (len(shape) == 1 or (len(shape) == 2 and shape[1] <= 8)):
        return Layout(True, 1, math.prod(shape[1:]), 2, big_endian, signed=True)
    if dtype.kind == "u" and size <= 2 and len(shape) >= 2:
        width, channels = shape[-2:] if len(shape) > 2 and shape[-1] <= 4 else (shape[-1], 1)
        return Layout(False, width, channels, size, big_endian)
    return None


def find_npy(file: BinaryIO, size: int, space: Space | None) -> list[Span]:
    file.seek(0)
    if file.read(8) != b"\x93NUMPY\x01\x00":
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
    except Exception:
        return []
    layout = (
        None if fortran_order or dtype.kind not in "iub" else _array_layout(shape, dtype, space)
    )
    if layout is None or not layout.is_supported:
        return []
    return [Span(file.tell(), (size - file.tell()) // layout.row_bytes, layout)]
