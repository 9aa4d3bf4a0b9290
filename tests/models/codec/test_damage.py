import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ardm
from models.codec.grid import engine
from tests.support.archives import header_of
from tests.support.inputs import photo, png_bytes, sound, wav_bytes
from tests.support.processes import call

SMALL = {
    "MODEL, image": png_bytes(photo(8, 8), compress_level=0),
    "JPEG_XL": png_bytes(
        np.add.outer(200 * np.arange(40), 3 * np.arange(40)).astype(np.uint16), compress_level=0
    ),
    "MODEL, audio": wav_bytes(sound(100)),
    "LZMA": b"to and fro " * 50,
    "STORED": b"xy",
    "empty": b"",
}


@pytest.mark.parametrize("name", SMALL)
def test_every_cut_and_every_flipped_bit_is_noticed(name):
    archive = ardm.compress(SMALL[name], exact=False)
    assert [s.method.name for s in header_of(archive).segments] == [name.split(",")[0]] * (
        name != "empty"
    )
    damaged = [archive[:length] for length in range(len(archive))] + [archive + b"\0"]
    number = int.from_bytes(archive)
    damaged += [(number ^ 1 << bit).to_bytes(len(archive)) for bit in range(8 * len(archive))]
    for content in damaged:
        with pytest.raises(ardm.DamageError):
            ardm.decompress(content)


def test_a_decoder_that_goes_wrong_is_caught_by_the_content_checksum(monkeypatch, tmp_path):
    archive, decode = ardm.compress(SMALL["MODEL, audio"]), engine.GridEngine.decode
    monkeypatch.setattr(engine.GridEngine, "decode", lambda *args: [decode(*args)[0] ^ 1])
    with pytest.raises(ardm.DamageError, match="content fails"):
        ardm.decompress(archive)
    (tmp_path / "a.wav").write_bytes(SMALL["MODEL, audio"])
    call("compress", tmp_path / "a.wav", "--verify", status=1)
    assert [file.name for file in tmp_path.iterdir()] == ["a.wav"]


@pytest.fixture
def segmented(monkeypatch):
    """A picture in four segments of 16 rows, with a spare header."""
    monkeypatch.setattr(
        engine, "LEVELS", [replace(level, pixels=16 * 80) for level in engine.LEVELS]
    )
    monkeypatch.setattr("utils.coding.container._SPARE_HEADER_FROM", 1000)
    archive = ardm.compress(png_bytes(photo(64, 80)), exact=False)
    assert len(header_of(archive).segments) == 4
    return archive


def flipped(archive, at):
    content = bytearray(archive)
    content[at] ^= 16
    return bytes(content)


@pytest.mark.parametrize(
    ("damage", "lost", "message"),
    [
        (lambda a: flipped(a, len(a) * 3 // 8), slice(16, 32), "rows 16 to 31"),
        (lambda a: a[: len(a) * 5 // 8], slice(32, 64), "cut short"),
        (lambda a: flipped(a, 9), slice(0, 0), "header fails"),
        (lambda a: flipped(a, -9), slice(0, 0), "spare header"),
    ],
)
def test_damage_is_named_and_salvage_saves_the_rest(segmented, tmp_path, damage, lost, message):
    archive = tmp_path / "a.png.ardm"
    archive.write_bytes(damage(segmented))
    for form in ("-d", "--test"):
        assert message in call("compress", form, archive, status=1).stderr
    assert list(tmp_path.iterdir()) == [archive]
    assert message in call("compress", "-d", "--salvage", archive, status=1).stderr
    expected = photo(64, 80)
    expected[lost] = 0
    assert np.array_equal(
        Image.open(io.BytesIO((tmp_path / "a.salvaged.png").read_bytes())), expected
    )
    assert not (tmp_path / "a.png").exists()


def test_salvage_says_how_much_is_left_and_writes_no_blank_file(segmented, tmp_path):
    (tmp_path / "a.png.ardm").write_bytes(flipped(segmented, len(segmented) * 3 // 8))
    (tmp_path / "b.wav.ardm").write_bytes(flipped(ardm.compress(SMALL["MODEL, audio"]), -1))
    errors = call("compress", "-d", "--salvage", tmp_path, status=1).stderr
    assert "75.0% of it is intact" in errors
    assert [file.name for file in tmp_path.glob("*salvaged*")] == ["a.salvaged.png"]
