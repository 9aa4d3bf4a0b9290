"""How samples lie in a run of bytes. Most image and sound formats are no more than this."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_CHANNELS = 1024
MAX_ROW_BYTES = 1 << 22


@dataclass(frozen=True)
class Layout:
    """Rows of `width` positions with interleaved channels. A row of audio is one frame."""

    is_audio: bool
    width: int
    channels: int
    sample_bytes: int = 1  # 1 to 8
    big_endian: bool = False
    signed: bool = False

    @property
    def row_bytes(self) -> int:
        return self.width * self.channels * self.sample_bytes

    @property
    def levels(self) -> int:
        return 1 << 8 * self.sample_bytes

    @property
    def zero(self) -> int:
        """The unsigned value of silence, or of black."""
        return self.levels // 2 if self.is_audio else 0

    @property
    def is_supported(self) -> bool:
        return (
            1 <= self.sample_bytes <= 8
            and (self.sample_bytes <= 3 or not self.signed)
            and 1 <= self.channels <= MAX_CHANNELS
            and 1 <= self.row_bytes <= MAX_ROW_BYTES
        )

    def read(self, content: bytes) -> NDArray[np.int32]:
        """(rows, width, channels), with signed samples shifted up to start at zero.

        A value of more than 24 bits reads as 2^24 or more, but not as itself.
        """
        parts = np.frombuffer(content, np.uint8).reshape(-1, self.sample_bytes)
        parts = parts[:, ::-1] if self.big_endian else parts
        values = parts[:, 0].astype(np.int32)
        for index in range(1, min(3, self.sample_bytes)):
            values |= parts[:, index].astype(np.int32) << 8 * index
        if self.sample_bytes > 3:
            values[parts[:, 3:].any(axis=1)] = 1 << 24
        if self.signed:
            values ^= self.levels // 2
        return values.reshape(-1, self.width, self.channels)

    def write(self, values: NDArray[np.integer]) -> bytes:
        words = values.ravel() ^ self.levels // 2 if self.signed else values.ravel()
        parts = np.zeros((len(words), self.sample_bytes), np.uint8)
        for index in range(min(3, self.sample_bytes)):
            parts[:, index] = words >> 8 * index
        return (parts[:, ::-1] if self.big_endian else parts).tobytes()


@dataclass(frozen=True)
class Span:
    """Where a file keeps rows of samples."""

    offset: int
    rows: int
    layout: Layout

    @property
    def end(self) -> int:
        return self.offset + self.rows * self.layout.row_bytes
