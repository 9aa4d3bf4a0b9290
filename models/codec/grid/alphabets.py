"""What an encoder notices about the values in use, and how it tells the decoder.

A plane's record is its common factor (0 if it is constant, with the constant after it), then a
byte holding its bit length and, above that, a flag for each channel that lists its levels.
"""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from models.codec.mixture import Alphabet
from utils.coding import varints
from utils.errors import DamageError

Integers = NDArray[np.int32]
_MAX_LISTED_BITS, _MAX_BITS = 16, 24
_NO_LIST = np.empty(0, np.int32)


@dataclass(frozen=True)
class Levels:
    """The values are `factor` times integers of `bits` bits, signed for audio."""

    factor: int
    bits: int
    signed: bool
    used: tuple[NDArray[np.bool_] | None, ...]  # Per channel, if it leaves many values out.

    @property
    def low(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    def alphabets(self) -> tuple[Alphabet, ...]:
        """Always three, so that one compiled walk serves every number of channels."""
        whole = Alphabet(self.low, 1 << self.bits, _NO_LIST, _NO_LIST)
        listed = [whole if used is None else self._listed(used) for used in self.used]
        return (*listed, whole, whole)[:3]

    def _listed(self, used: NDArray[np.bool_]) -> Alphabet:
        levels = (np.flatnonzero(used) + self.low).astype(np.int32)
        nearest = np.cumsum(used[levels[0] - self.low : levels[-1] - self.low + 1]) - 1
        return Alphabet(int(levels[0]), len(levels), levels, nearest.astype(np.int32))

    def pack(self) -> bytes:
        flags = sum(1 << c for c, used in enumerate(self.used) if used is not None)
        lists = (varints.sized(_deflate(used)) for used in self.used if used is not None)
        return varints.pack(self.factor) + bytes([flags << 5 | self.bits]) + b"".join(lists)

    @classmethod
    def unpack(cls, factor: int, reader: varints.Reader, channels: int, signed: bool) -> "Levels":
        flags, bits = divmod(reader.take(1)[0], 32)
        if not 1 <= bits <= (_MAX_LISTED_BITS if flags else _MAX_BITS) or flags >> channels:
            raise DamageError("its list of levels is impossible")
        used = [_inflate(reader.sized(), bits) if flags >> c & 1 else None for c in range(channels)]
        return cls(factor, bits, signed, tuple(used))


def _deflate(used: NDArray[np.bool_]) -> bytes:
    return zlib.compress(np.packbits(used).tobytes(), 9, wbits=-15)


def _inflate(packed: bytes, bits: int) -> NDArray[np.bool_]:
    try:
        content = zlib.decompressobj(-15).decompress(packed, max(1, 1 << bits >> 3))
    except zlib.error:
        content = b""
    used = np.unpackbits(np.frombuffer(content, np.uint8))[: 1 << bits].astype(bool)
    if len(used) != 1 << bits or not used.any():
        raise DamageError("its list of levels is unreadable")
    return used


def _worth_listing(channel: Integers, low: int, bits: int) -> NDArray[np.bool_] | None:
    """The values in use, if skipping the gaps between them saves more than the list costs."""
    counts = np.bincount(channel.ravel() - low, minlength=1 << bits)
    levels = np.flatnonzero(counts)
    if len(levels) == 1:
        return counts > 0
    # A level gains half of each gap beside it. Wide gaps hold little of a model's mass.
    gaps = np.minimum(np.diff(levels, prepend=levels[0] - 1, append=levels[-1] + 1), 256)
    saved_bits = np.maximum(counts[levels] - 2, 0) @ np.log2((gaps[1:] + gaps[:-1]) / 2)
    # Values that pile up at an end, as where a sensor clips, gain the whole tail.
    saved_bits += sum(
        max(0, counts[end] - counts[inward] - 2)
        for end, inward in ((levels[0], levels[1]), (levels[-1], levels[-2]))
        if 0 < end < len(counts) - 1
    )
    worth = saved_bits > 64 and saved_bits > 16 * (len(_deflate(counts > 0)) + 1)
    return counts > 0 if worth else None


def survey(values: Integers, signed: bool) -> Levels:
    """`values` is (..., channels), and not constant."""
    flat = values.ravel()
    factor = int(np.gcd.reduce(flat[:: max(1, flat.size // 1024)]))
    if factor != 1:
        factor = abs(int(np.gcd.reduce(flat)))
    least, most = int(flat.min()) // factor, int(flat.max()) // factor
    bits = max(most, ~least).bit_length() + 1 if signed else most.bit_length()
    low = -(1 << bits - 1) if signed else 0
    reduced = values // factor if factor > 1 else values
    used = [
        _worth_listing(reduced[..., c], low, bits) if bits <= _MAX_LISTED_BITS else None
        for c in range(values.shape[-1])
    ]
    return Levels(factor, bits, signed, tuple(used))
