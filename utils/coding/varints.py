"""Unsigned integers in seven-bit groups, lowest first, and a reader that checks its bounds."""

from collections.abc import Sequence

from utils.errors import DamageError


def pack(*numbers: int) -> bytes:
    packed = bytearray()
    for number in numbers:
        while number >= 128:
            packed.append(number & 127 | 128)
            number >>= 7
        packed.append(number)
    return bytes(packed)


def sized(content: bytes) -> bytes:
    return pack(len(content)) + content


class Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, 0

    @property
    def remaining(self) -> int:
        return len(self._content) - self._at

    def take(self, count: int) -> bytes:
        if count > self.remaining:
            raise DamageError("a field runs past the end of its record")
        self._at += count
        return self._content[self._at - count : self._at]

    def number(self, most: int = (1 << 63) - 1, what: str = "a number") -> int:
        number = 0
        for shift in range(0, 63, 7):
            (byte,) = self.take(1)
            number |= (byte & 127) << shift
            if number > most:
                break
            if byte < 128:
                return number
        raise DamageError(f"{what} is over the limit of {most:,}")

    def sized(self) -> bytes:
        return self.take(self.number())

    def rest(self) -> bytes:
        return self.take(self.remaining)


def join(parts: Sequence[bytes]) -> bytes:
    """Every part but the last follows its length."""
    return b"".join([*map(sized, parts[:-1]), parts[-1]])


def split(content: bytes, count: int) -> list[bytes]:
    reader = Reader(content)
    return [*(reader.sized() for _ in range(count - 1)), reader.rest()]
