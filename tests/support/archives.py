"""Round trips through the file compressor, checked by readers other than its own."""

import hashlib
import io

import imagecodecs
import numpy as np

import ardm
from tests.support.inputs import png_chunks
from utils.coding.container import Header, Method, Segment, read_header
from utils.formats.content import put_together, take_apart


def header_of(archive):
    return read_header(io.BytesIO(archive))


def methods(archive):
    """How the samples were coded."""
    return {segment.method.name for segment in header_of(archive).segments if segment.layout}


def assert_same_png(restored, original):
    assert png_chunks(restored) == png_chunks(original)
    np.testing.assert_array_equal(*map(imagecodecs.png_decode, (restored, original)), strict=True)


def round_trip(content, **options):
    """Returns the archive."""
    archive = ardm.compress(content, exact=False, **options)
    restored = ardm.decompress(archive, model=options.get("model"))
    if header_of(archive).form.name == "PNG":
        assert_same_png(restored, content)
    else:
        assert restored == content
    assert len(archive) <= len(content) + 32
    return archive


def reassembled(content):
    """Through the format code alone, which a tiny file would otherwise bypass as stored."""
    parts, out = take_apart(io.BytesIO(content), len(content)), io.BytesIO()
    segments = [Segment(Method.STORED, r.layout, r.rows, 0, 0) for r in parts.regions]
    pieces = (piece for region in parts.regions for piece in region.pieces(3))
    put_together(Header(parts.form, parts.parameter, segments=segments), pieces, out)
    return parts.form.name, out.getvalue()


def content_digest(name, content):
    """Of a PNG's chunks and pixels, and of any other file's bytes."""
    if name.endswith(".png"):
        pixels = imagecodecs.png_decode(content)
        content = repr((png_chunks(content), pixels.tolist())).encode()
    return hashlib.sha256(content).hexdigest()
