"""The CRC-32 of data that passes by in pieces."""

import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

_PIECE_BYTES = 1 << 23


class Checksum:
    value = 0

    def follow(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self.value = zlib.crc32(piece, self.value)
            yield piece


def checksum_of(pieces: Iterable[bytes]) -> int:
    checksum = Checksum()
    for _ in checksum.follow(pieces):
        pass
    return checksum.value


def read_pieces(file: BinaryIO, length: int) -> Iterator[bytes]:
    """The next `length` bytes, or as many as there are."""
    while length and (piece := file.read(min(length, _PIECE_BYTES))):
        length -= len(piece)
        yield piece
