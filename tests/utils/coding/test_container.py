import io
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ardm
from utils.coding import container, varints
from utils.coding.container import Form, Header, Method, Segment
from utils.coding.layout import Layout
from utils.errors import ArdmError, DamageError, UserError


def framed(body, version=1):
    front = b"\x89AD" + bytes([version]) + varints.sized(body)
    return front + zlib.crc32(front).to_bytes(4, "little")


def test_a_stored_file_byte_by_byte():
    checksum = zlib.crc32(b"hi").to_bytes(4, "little")
    assert ardm.compress(b"hi") == framed(b"\0" + checksum + b"\0\2" + checksum) + b"hi"


def test_a_header_round_trips():
    segments = [
        Segment(Method.LZMA, None, 300, 20, 1),
        Segment(Method.MODEL, Layout(True, 1, 6, 3, True, True), 70_000, 300_000, 2**32 - 1),
        Segment(Method.JPEG_XL, Layout(False, 4000, 4, 2), 9, 10, 3),
    ]
    header = Header(Form.WAV, 192_000, 7, b"abcd", 50, segments)
    front, back = header.frame()
    file = io.BytesIO(front + bytes(header.payload_bytes) + back)
    assert container.read_header(file) == header
    assert container.read_spare_header(file) == header


@pytest.mark.parametrize(
    "layout", [None, Layout(False, 1_000_000, 3), Layout(False, 2**40, 3), Layout(True, 1, 9999)]
)
def test_a_header_that_claims_too_much_is_refused(layout):
    front, _ = Header(segments=[Segment(Method.LZMA, layout, 2**40, 1, 0)]).frame()
    with pytest.raises(DamageError, match="limit"):
        ardm.decompress(front + b"x")


def test_a_newer_version_asks_for_an_upgrade():
    with pytest.raises(UserError, match=r"version 2\. Upgrade"):
        ardm.decompress(framed(bytes(5), version=2))


@given(st.binary(max_size=24), st.binary(max_size=8))
def test_nonsense_with_a_valid_checksum_is_an_error_or_is_checked(body, payload):
    try:
        content = ardm.decompress(framed(body) + payload)
    except ArdmError:
        return
    assert zlib.crc32(content) == int.from_bytes(body[1:5], "little")
