"""The sizes that established codecs reach on one example, each as a file of its own."""

import bz2
import gzip
import io
import lzma
from typing import Any

import numpy as np
from numpy.typing import NDArray

from utils.space import Space

_FLAC_HEADER_BYTES = 42  # The signature and STREAMINFO.


def _image_sizes(pixels: NDArray[Any]) -> dict[str, int]:
    import imagecodecs

    flat = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    sizes = {"PNG": len(imagecodecs.png_encode(flat, level=9))}
    if pixels.dtype == np.uint8 and pixels.shape[-1] in (1, 3):
        rgb = np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
        sizes["WebP"] = len(imagecodecs.webp_encode(rgb, level=90, lossless=True, method=6))
    sizes["JPEG XL"] = len(imagecodecs.jpegxl_encode(flat, lossless=True, effort=9, planar=False))
    return sizes


def _flac_size(samples: NDArray[np.int16], rate: int) -> int:
    """Without the optional metadata, which would count against FLAC on a short window."""
    import soundfile

    file = io.BytesIO()
    soundfile.write(file, samples, rate, "PCM_16", format="FLAC", compression_level=1.0)
    content, at, last = file.getvalue(), 4, False
    while not last:
        last, at = content[at] >= 128, at + 4 + int.from_bytes(content[at + 1 : at + 4], "big")
    return _FLAC_HEADER_BYTES + len(content) - at


def peer_sizes(values: NDArray[np.integer], space: Space) -> dict[str, int]:
    if space.kind == "audio":
        return {
            "FLAC": _flac_size((values - space.levels // 2).astype(np.int16), space.sample_rate)
        }
    narrow = values.astype(np.uint8 if space.levels <= 256 else np.uint16)
    if space.kind == "image":
        return _image_sizes(narrow)
    content = narrow.tobytes()
    codecs = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress}
    return {name: len(compress(content)) for name, compress in codecs.items()}  # type: ignore[operator]
