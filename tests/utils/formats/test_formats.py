"""Every kind of file comes back, and the model codes those that hold samples."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import soundfile
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, PngImagePlugin

import ardm
from tests.support.archives import assert_same_png, header_of, methods, reassembled, round_trip
from tests.support.inputs import (
    hand_made_png,
    photo,
    png_bytes,
    png_chunk,
    riff_chunk,
    sound,
    wav_bytes,
)
from utils.formats.png import SIGNATURE, NotPngError

NOISE = np.random.default_rng(0).bytes(5000)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("colour_type", "channels", "depth"),
    [(0, 1, d) for d in (1, 2, 4, 8, 16)]
    + [(3, 1, d) for d in (1, 2, 4, 8)]
    + [(t, c, d) for t, c in ((2, 3), (4, 2), (6, 4)) for d in (8, 16)],
)
def test_every_png_type(colour_type, channels, depth, interlaced):
    palette = (
        png_chunk(b"PLTE", NOISE[: 3 << depth]) + png_chunk(b"tRNS", NOISE[:2])
        if colour_type == 3
        else b""
    )
    for size in ((1, 1), (3, 2), (19, 13)):
        samples = np.random.default_rng(0).integers(2**depth, size=(*size, channels))
        original = hand_made_png(samples, depth, colour_type, interlaced, palette)
        form, restored = reassembled(original)
        assert form == "PNG"
        assert_same_png(restored, original)
        round_trip(original)


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (300, 1), (17, 33), (321, 481)])
def test_odd_sizes(size):
    round_trip(png_bytes(photo(*size)))


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_the_model_codes_grey_and_rgb_with_or_without_alpha(channels, bits):
    pixels = photo(60, 70, channels, bits)
    if channels in (2, 4):
        pixels[:20, :, -1] = 0  # The colour under it still varies, and must survive.
    assert methods(round_trip(bytes(imagecodecs.png_encode(pixels.squeeze())))) == {"MODEL"}


def test_metadata_and_trailing_bytes_survive():
    info = PngImagePlugin.PngInfo()
    info.add_text("Title", "été", zip=True)
    info.add(b"prIv", b"\0\1\2")
    original = png_bytes(photo(50, 50), pnginfo=info, dpi=(300, 300), icc_profile=NOISE[:99])
    original = original[:-12] + png_chunk(b"tIME", bytes(7)) + original[-12:] + b"appended"
    assert methods(round_trip(original)) == {"MODEL"}
    assert ardm.decompress(ardm.compress(original, exact=True)) == original


def test_zeros_after_a_png_survive_and_its_signature_stays_valid():
    plain = png_bytes(photo(50, 50))
    assert methods(round_trip(plain + bytes(512))) == {"MODEL"}
    signed = plain[:33] + png_chunk(b"caBX", b"proof") + plain[33:]
    assert ardm.decompress(ardm.compress(signed, exact=False)) == signed
    indexed = plain[:33] + png_chunk(b"iDOT", bytes(28)) + plain[33:]
    assert_same_png(ardm.decompress(ardm.compress(indexed, exact=False)), plain)


def test_an_irregular_png_comes_back_byte_for_byte():
    good = hand_made_png(photo(30, 30).astype(int), 8, 2, False)
    hidden = hand_made_png(photo(30, 30).astype(int), 8, 2, False, hidden=b"secret")
    huge = (
        SIGNATURE
        + png_chunk(b"IHDR", struct.pack(">II5B", 10**6, 10**9, 8, 2, 0, 0, 0))
        + good[33:]
    )
    for original in (good[:-20], good[:60] + b"x" + good[61:], hidden, huge):
        assert ardm.decompress(ardm.compress(original, exact=False)) == original


@pytest.mark.parametrize(("channels", "bits"), [(1, 8), (3, 8), (1, 16), (3, 16)])
def test_pnm(channels, bits):
    header = b"P%d\n# by hand\n70  60\n%d\n" % (5 + channels // 2, 2**bits - 1)
    image = header + photo(60, 70, channels, bits).astype(f">u{bits // 8}").tobytes()
    for content in (image, image * 2, image[:-7]):
        assert methods(round_trip(content)) == {"MODEL"}


@pytest.mark.parametrize(
    ("channels", "bits", "options"),
    [
        (1, 8, {}),
        (3, 8, {"rowsperstrip": 7}),
        (4, 16, {"byteorder": ">"}),
        (2, 16, {"bigtiff": True, "planarconfig": "contig"}),
        (3, 8, {"tile": (32, 32)}),
        (3, 8, {"planarconfig": "separate"}),
    ],
)
def test_tiff(channels, bits, options):
    pixels, file = photo(64, 96, channels, bits).squeeze(), io.BytesIO()
    pixels = np.moveaxis(pixels, -1, 0) if options.get("planarconfig") == "separate" else pixels
    tifffile.imwrite(file, pixels, photometric="rgb" if channels > 2 else "minisblack", **options)
    assert methods(round_trip(file.getvalue())) == {"MODEL"}


@pytest.mark.parametrize("bits", [8, 16, 24])
@pytest.mark.parametrize("channels", [1, 2, 5])
def test_pcm_wav(channels, bits):
    assert methods(round_trip(wav_bytes(sound(2001, channels, bits), bits))) == {"MODEL"}


@pytest.mark.parametrize(
    ("container", "endian"), [("WAVEX", "FILE"), ("RF64", "FILE"), ("WAV", "BIG")]
)
def test_wav_variants(container, endian):
    file = io.BytesIO()
    soundfile.write(file, sound(2000, 2, 24) << 8, 96000, "PCM_24", endian, container)
    assert methods(round_trip(file.getvalue())) == {"MODEL"}


def test_wav_as_recorders_leave_it():
    plain = wav_bytes(sound(2000))
    for content in (
        wav_bytes(
            sound(2000),
            before=riff_chunk(b"bext", NOISE[:603]),
            after=riff_chunk(b"LIST", b"INFOx"),
        ),
        wav_bytes(sound(2000), before=riff_chunk(b"JUNK", b"odd")[:-1]),
        plain[:4] + b"\1\2\3\4" + plain[8:],
        plain[:40] + bytes(4) + plain[44:],
        plain[:40] + b"\xff" * 4 + plain[44:],
        plain + b"trailing",
        plain[:-101],
    ):
        assert methods(round_trip(content)) == {"MODEL"}


def test_files_without_samples():
    jpeg = io.BytesIO()
    Image.fromarray(photo(64, 64)).save(jpeg, "JPEG")
    text = b"\xef\xbb\xbfcaf\xe9\r\n\0no newline" * 99
    for content in (
        b"",
        b"a",
        b"ab",
        wav_bytes(sound(0)),
        jpeg.getvalue(),
        NOISE,
        ardm.compress(NOISE),
    ):
        round_trip(content)
    assert len(round_trip(text)) < len(text) / 10


def test_a_large_incompressible_file_still_grows_by_at_most_32_bytes():
    round_trip(np.random.default_rng(0).bytes(40_000_000))


def drawings():
    page = Image.new("RGB", (400, 300), "white")
    for line in range(18):
        ImageDraw.Draw(page).text((5, 16 * line), f"Line {line}: the quick brown fox" * 2, "navy")
    lines = Image.new("L", (400, 300), 255)
    for n in range(12):
        ImageDraw.Draw(lines).ellipse((9 * n, 7 * n, 200 + 13 * n, 150 + 5 * n), outline=0)
    return {
        "screenshot": np.array(page),
        "16-bit ramp": np.add.outer(200 * np.arange(300), 3 * np.arange(400)).astype(np.uint16),
        "line drawing": np.array(lines),
        "flat colour": np.full((300, 400, 3), (200, 30, 90), np.uint8),
        "multiples of 4": photo(300, 400) // 4 * 4,
        "doubled": photo(150, 200).repeat(2, 0).repeat(2, 1),
        "pattern": np.tile(photo(20, 20), (15, 20, 1)),
    }


@pytest.mark.parametrize("name", drawings())
def test_what_is_not_a_photograph_stays_close_to_jpeg_xl(name):
    pixels = drawings()[name]
    peer = len(imagecodecs.jpegxl_encode(pixels, lossless=True, effort=7))
    assert len(round_trip(png_bytes(pixels, optimize=True), level="fast")) <= 1.05 * peer + 32


@given(st.data(), st.sampled_from(["png", "wav", "pnm", "tif", "npy"]))
def test_a_mangled_header_never_loses_a_byte(data, kind):
    file = io.BytesIO()
    (tifffile.imwrite if kind == "tif" else np.save)(file, photo(6, 6))
    made = {
        "png": png_bytes(photo(6, 6)),
        "wav": wav_bytes(sound(50)),
        "pnm": b"P6 6 6 255\n" + NOISE[:108],
    }
    content = bytearray(made.get(kind, file.getvalue()))
    for _ in range(data.draw(st.integers(1, 3))):
        content[data.draw(st.integers(0, 110))] = data.draw(st.sampled_from([0, 1, 32, 57, 255]))
    content = bytes(content[: len(content) - data.draw(st.integers(0, 30))])
    try:
        form, restored = reassembled(content)
    except NotPngError:
        form, restored = "BYTES", content
    assert form == "PNG" or restored == content
    round_trip(content)


def test_the_public_format_suites(real_data):
    files = [file for file in (real_data / "formats").rglob("*") if file.suffix in (".png", ".wav")]
    assert len(files) > 70
    for file in files:
        archive = round_trip(original := file.read_bytes())
        form, restored = reassembled(original)
        assert (form == "PNG") == (file.suffix == ".png")
        if form == "PNG":
            assert_same_png(restored, original)
        assert header_of(archive).file_bytes == len(archive)
