"""What must hold for any bytes given to each parser that we wrote, and inputs to start from.

A first byte that is odd makes the target mend checksums, so that damage gets past them.
"""

import functools
import io
import tempfile
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np

from data.listops.expressions import SYMBOLS
from data.listops.files import read_tsv
from models.codec import in_memory
from models.codec.engines import Engines
from models.codec.packing import Packer
from models.codec.unpacking import Unpacker
from models.codec.workers import Workers
from tests.support.archives import header_of, reassembled
from tests.support.inputs import (
    hand_made_png,
    photo,
    png_bytes,
    png_chunk,
    png_chunks,
    riff_chunk,
    sound,
    wav_bytes,
)
from utils.coding import varints
from utils.coding.container import Form, Method
from utils.errors import ArdmError, UserError
from utils.formats.png import SIGNATURE, NotPngError

ENGINES, WORKERS = Engines(level="fast"), Workers(1)
# An archive may rightly claim gigabytes, and decoding takes time in proportion.
MOST_DECODED = 1 << 18


def pack(content):
    Packer(ENGINES, WORKERS).pack(io.BytesIO(content), len(content), out := io.BytesIO(), bool)
    return out.getvalue()


def unpack(archive, salvage=False):
    unpacker = Unpacker(ENGINES, WORKERS, io.BytesIO(archive), salvage=salvage)
    unpacker.unpack(out := io.BytesIO(), bool)
    return out.getvalue(), unpacker.losses


def assert_same_content(restored, original):
    if restored == original:
        return
    chunks, trailing = png_chunks(original)
    assert png_chunks(restored) == ([c for c in chunks if c[0] != b"iDOT"], trailing)
    try:
        pixels = imagecodecs.png_decode(original)
    except Exception:  # libpng is stricter about other chunks than a compressor may be.
        return
    np.testing.assert_array_equal(imagecodecs.png_decode(restored), pixels, strict=True)


def any_file(data):
    """Every file is accepted, comes back, and grows by at most 32 bytes."""
    archive = pack(content := data[1:])
    assert len(archive) <= len(content) + 32
    assert_same_content(unpack(archive)[0], content)
    with suppress(NotPngError):  # A file this small may have been stored without being rebuilt.
        assert_same_content(reassembled(content)[1], content)


def _chunks(content):
    at = len(SIGNATURE)
    while at + 8 <= len(content):
        end = at + 8 + int.from_bytes(content[at : at + 4], "big")
        yield content[at + 4 : at + 8], content[at + 8 : end]
        at = end + 4


def _with_pixel_data(change, content):
    chunks = (png_chunk(n, change(data) if n == b"IDAT" else data) for n, data in _chunks(content))
    return SIGNATURE + b"".join(chunks)


def png(data):
    """When mending, the input's pixel data is not yet deflated."""
    mend = data[:1] and data[0] & 1
    any_file(b"\0" + _with_pixel_data(zlib.compress, data[1:]) if mend else data)


def _mended(archive):
    body = varints.Reader(archive[4:]).sized()
    front = archive[:4] + varints.sized(body)
    header = header_of(front + zlib.crc32(front).to_bytes(4, "little"))
    rest, payloads = archive[len(front) + 4 :], []
    for number, segment in enumerate(header.segments):
        takes_all = segment.method != Method.STORED and number == len(header.segments) - 1
        payloads.append(payload := rest if takes_all else rest[: segment.length])
        length, rest = len(payload) if takes_all else segment.length, rest[len(payload) :]
        header.segments[number] = replace(segment, length=length, checksum=zlib.crc32(payload))
    return header.frame()[0] + b"".join(payloads)


def container(data):
    """An error of ours, or else the content that the header's checksum describes."""
    with suppress(ArdmError):
        archive = _mended(data[1:]) if data[:1] and data[0] & 1 else data[1:]
        with suppress(ArdmError):
            if sum(segment.size for segment in header_of(archive).segments) > MOST_DECODED:
                return
        content, losses = unpack(archive, salvage=True)
        header = header_of(archive)
        if header.form == Form.ARRAY:
            with suppress(ArdmError):
                in_memory.to_array(content)
        try:
            strict, _ = unpack(archive)
        except ArdmError:
            assert losses
            return
        assert (strict, losses) == (content, [])
        if header.form != Form.PNG:
            assert zlib.crc32(content[44 * (header.form == Form.WAV) :]) == header.checksum
        assert content == _archives().get(archive, content)


def listops(data):
    """An error of ours, or else whole expressions with a digit each."""
    with tempfile.NamedTemporaryFile() as file, suppress(UserError):
        Path(file.name).write_bytes(data[1:])
        for tokens, label in read_tsv(Path(file.name)):
            depths = np.cumsum([("[" in SYMBOLS[t]) - (SYMBOLS[t] == "]") for t in tokens])
            assert (depths[-1], 0 in tokens, 0 <= label <= 9) == (0, False, True)
            assert (depths[:-1] > 0).all()


def _pngs():
    small, palette = photo(5, 7).astype(int), png_chunk(b"PLTE", bytes(range(12)))
    return [
        png_bytes(photo(12, 12)) + b"end",
        hand_made_png(small, 16, 2, True, png_chunk(b"tEXt", b"a\0b") + png_chunk(b"iDOT", b"")),
        hand_made_png(small[..., :1] % 4, 2, 3, False, palette + png_chunk(b"tRNS", b"\1")),
        hand_made_png(small[..., :2], 8, 4, False),
        hand_made_png(small[..., :1] % 2, 1, 0, True),
    ]


def _wavs():
    plain, sizes = wav_bytes(sound(60)), riff_chunk(b"ds64", bytes(8) + (120).to_bytes(8, "little"))
    extensible = riff_chunk(b"fmt ", b"\xfe\xff" + plain[22:36] + bytes(8) + b"\1" + bytes(15))
    return [
        plain,
        wav_bytes(sound(40, 3, 24), 24, before=riff_chunk(b"bext", b"odd"), after=b"LIST"),
        wav_bytes(sound(90, 2, 8), 8),
        b"RF64" + plain[4:12] + sizes + plain[12:40] + b"\xff" * 4 + plain[44:],
        plain[:12] + extensible + plain[36:],
    ]


def _pnms():
    grey = b"P5\n# note\n9 8\n65535\n" + photo(8, 9, 1, 16).astype(">u2").tobytes()
    return [b"P6 9 8 255\n" + photo(8, 9).tobytes(), grey, grey * 2]


@functools.cache
def _archives():
    ramp = np.add.outer(200 * np.arange(30), 3 * np.arange(30)).astype(np.uint16)
    levels = b"P5 30 30 255\n" + (photo(30, 30, 1) // 9 * 7 + 1).tobytes()
    files = [*_pngs(), *_wavs(), *_pnms(), png_bytes(ramp, compress_level=0), levels, b"ab" * 99]
    array = in_memory.compress(photo(6, 6), ENGINES, exact=True)
    return {archive: unpack(archive)[0] for archive in (*map(pack, files), array)}


def seeds(name):
    table = "Source\tTarget\n( ( ( [MAX 2 ) 9 ) ] )\t9\n[SM 1 [MIN 4 7 ] ]\t5\n"
    if name == "png":
        return [b"\0" + f for f in _pngs()] + [
            b"\1" + _with_pixel_data(zlib.decompress, f) for f in _pngs()
        ]
    if name == "container":
        return [first + archive for archive in _archives() for first in (b"\0", b"\1")]
    tables = [table.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be")]
    return [b"\0" + file for file in {"wav": _wavs(), "pnm": _pnms(), "listops": tables}[name]]


TARGETS = {"container": container, "png": png, "wav": any_file, "pnm": any_file, "listops": listops}
