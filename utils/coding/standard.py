"""The standard codecs that a segment falls back to: LZMA2, as in xz, and JPEG XL."""

import lzma
import zlib

import numpy as np
from numpy.typing import NDArray

from utils.coding.layout import Layout
from utils.errors import DamageError, first_line

_DICTIONARY = 1 << 23
_PROBES, _PROBE_BYTES = 4, 1 << 15


def _filters(size: int) -> list[dict[str, int]]:
    return [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": min(max(size, 4096), _DICTIONARY)}]


def encode_lzma(content: bytes) -> bytes:
    return lzma.compress(content, lzma.FORMAT_RAW, filters=_filters(len(content)))


def decode_lzma(payload: bytes, size: int) -> bytes:
    try:
        decoder = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=_filters(size))
        return decoder.decompress(payload, size + 1)
    except lzma.LZMAError as error:
        raise DamageError(f"its LZMA stream is invalid ({first_line(error)})") from None


def estimate_deflated(content: bytes) -> float:
    """A quick guess at what a dictionary coder would need, from a few stretches."""
    starts = range(0, len(content), max(_PROBE_BYTES, len(content) // _PROBES))
    probe = b"".join(content[start : start + _PROBE_BYTES] for start in starts)
    return len(zlib.compress(probe, 1)) * len(content) / len(probe)


def suits_jpeg_xl(layout: Layout) -> bool:
    return (
        not (layout.is_audio or layout.signed) and layout.channels <= 4 and layout.sample_bytes <= 2
    )


def _dtype(layout: Layout) -> type[np.uint8 | np.uint16]:
    return np.uint8 if layout.sample_bytes == 1 else np.uint16


def encode_jpeg_xl(values: NDArray[np.int32], layout: Layout) -> bytes | None:
    """None if libjxl fails, or does not give back exactly these values."""
    import imagecodecs

    pixels = values.astype(_dtype(layout))
    pixels = pixels[..., 0] if layout.channels == 1 else pixels
    try:
        payload = bytes(imagecodecs.jpegxl_encode(pixels, lossless=True, effort=7, planar=False))
        exact = np.array_equal(decode_jpeg_xl(payload, len(values), layout), values)
    except (RuntimeError, ValueError, DamageError):
        return None
    return payload if exact else None


def decode_jpeg_xl(payload: bytes, rows: int, layout: Layout) -> NDArray[np.int32]:
    import imagecodecs

    # Handing over the array makes the library refuse a stream that claims another size.
    pixels = np.empty((rows, layout.width, layout.channels), _dtype(layout))
    try:
        imagecodecs.jpegxl_decode(
            payload, 0, out=pixels[..., 0] if layout.channels == 1 else pixels
        )
    except (RuntimeError, ValueError, IndexError) as error:
        raise DamageError(f"its JPEG XL stream is invalid ({first_line(error)})") from None
    return pixels.astype(np.int32)
