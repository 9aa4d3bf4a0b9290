"""The integer engine: samples of any size to bytes and back, without torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from models.codec.grid.alphabets import Integers, Levels, survey
from models.codec.grid.learner import Pace, make_learner
from models.codec.grid.walks import walk_audio, walk_image
from models.codec.model_file import ModelFile
from models.networks.image_features import causal_offsets
from utils.coding import rans, varints
from utils.coding.layout import Layout

PRECISION = 32


@dataclass(frozen=True)
class Level:
    """The paces are part of the file format: a change needs a new level number."""

    image: Pace
    audio: Pace
    pixels: int  # Per segment. Each starts to learn afresh, so larger ones code tighter.
    samples: int


LEVELS = (
    Level(Pace(2.5e-3, 100.0, 0.3, 4, 2, 0), Pace(0.0, 1.0, 1.0, 1, 1, 0), 1 << 19, 1 << 20),
    Level(Pace(2e-3, 150.0, 0.15, 1, 4, 0), Pace(1e-3, 200.0, 0.3, 1, 4, 0), 1 << 20, 1 << 21),
    Level(Pace(5e-4, 600.0, 0.1, 1, 4, 1), Pace(7e-4, 400.0, 0.2, 1, 1, 0), 1 << 21, 1 << 22),
)


class GridEngine:
    def __init__(self, model: ModelFile, level: int) -> None:
        self.model, self.setting = model, level
        self._is_audio = model.space.kind == "audio"
        self._level = LEVELS[level]
        self.pace = self._level.audio if self._is_audio else self._level.image
        self._matrices, radius = model.window_weights()
        self._offsets = causal_offsets(radius)

    def accepts(self, layout: Layout) -> bool:
        return layout.is_audio == self._is_audio and layout.sample_bytes <= 2 + self._is_audio

    def rows_per_segment(self, layout: Layout, rows: int) -> int:
        size = self._level.samples // layout.channels if self._is_audio else self._level.pixels
        segments = -(-rows * layout.width // size)
        # Below the highest level, all but small inputs are halved, so that two cores can share.
        if self.setting < len(LEVELS) - 1 and rows * layout.width * layout.channels > 1 << 19:
            segments += segments % 2
        return -(-rows // segments // 8) * 8

    def _planes(self, channels: int) -> list[slice]:
        """The channels that are coded together: RGB, or pairs of audio. Others go alone."""
        if self._is_audio:
            return [slice(c, c + 2) for c in range(0, channels, 2)]
        colours = 3 if channels >= 3 else 1
        return [slice(0, colours), *(slice(c, c + 1) for c in range(colours, channels))]

    def _walk(self, coder: rans.Coder, plane: Integers, levels: Levels) -> bytes:
        learner = make_learner(self._matrices, self.pace)
        if self._is_audio:
            walk_audio(
                coder,
                learner,
                plane.reshape(len(plane), -1),
                levels.alphabets(),
                float(-levels.low),
            )
        else:
            top = (1 << levels.bits) - 1
            walk_image(coder, learner, plane, levels.alphabets(), self._offsets, top)
        return rans.finish(coder)

    def _encode_plane(self, plane: Integers, zero: int) -> bytes:
        if plane.min() == plane.max():
            return varints.pack(0, int(plane.flat[0]))
        centred = plane - zero
        levels = survey(centred, self._is_audio)
        reduced = np.ascontiguousarray(centred // levels.factor if levels.factor > 1 else centred)
        return levels.pack() + self._walk(rans.encoder(plane.size, PRECISION), reduced, levels)

    def _decode_plane(self, payload: bytes, shape: tuple[int, ...], zero: int) -> Integers:
        reader = varints.Reader(payload)
        if not (factor := reader.number(1 << 24)):
            return np.full(shape, reader.number(1 << 24), np.int32)
        levels = Levels.unpack(factor, reader, shape[-1], self._is_audio)
        plane = np.zeros(shape, np.int32)
        self._walk(rans.decoder(reader.rest(), PRECISION), plane, levels)
        return plane * factor + zero

    def encode(self, segments: Sequence[Integers], layout: Layout) -> list[bytes | None]:
        """Each segment is (rows, width, channels), unsigned."""
        planes = self._planes(layout.channels)
        return [
            varints.join([self._encode_plane(values[..., p], layout.zero) for p in planes])
            for values in segments
        ]

    def decode(
        self, payloads: Sequence[bytes], rows: Sequence[int], layout: Layout
    ) -> list[Integers]:
        planes, segments = self._planes(layout.channels), []
        for payload, height in zip(payloads, rows, strict=True):
            values = np.empty((height, layout.width, layout.channels), np.int32)
            for plane, part in zip(planes, varints.split(payload, len(planes)), strict=True):
                values[..., plane] = self._decode_plane(part, values[..., plane].shape, layout.zero)
            segments.append(values)
        return segments
