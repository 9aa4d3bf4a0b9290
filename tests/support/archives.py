"""Round trips through the file compressor, checked by readers other than its own."""

import io

import imagecodecs
import numpy as np

import ardm
from tests.support.inputs import png_chunks
from utils.coding.container import read_header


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
