"""The guarded float64 engine, which codes with any ARDM through the one traversal.

A segment is cut into tiles of the model's size. Small tiles share a stream, in groups whose size
depends on the model alone, so the batch size never reaches the format. Padding past a segment's
edge is known to both sides, and free.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.ardm.distributions import Categorical, Distribution
from models.ardm.model import Ardm
from models.ardm.policy import optimal_policy
from models.ardm.settings import ModelConfig
from models.ardm.traversal import Block, Scorer, traverse
from models.codec.guard import Doubles, Guard
from models.codec.model_file import ModelFile
from models.codec.symbols import MEAN_GRID, code_categorical, code_mixtures
from models.codec.tables import LOG_GRID
from utils.coding import rans, varints
from utils.coding.layout import Layout
from utils.config import validate
from utils.errors import DamageError, UserError, first_line
from utils.training.weights import load_weights

Integers = NDArray[np.int32]
_Group = list[Integers]  # Views of the tiles that share a stream.
_TILES_PER_SEGMENT = 32
_VALUES_PER_STREAM = 4096  # A stream wastes four bytes, which is much for a line of text.
# A mixture's weights and scales may come out of a linear solve, and are few enough to guard widely.
_MIXTURE_GAIN = 1024.0
_GAIN_PER_SCALE = 64.0  # There a mean's error grows with its uncertainty.


@dataclass
class _Stream:
    guard: Guard
    coder: rans.Coder


def _in_steps(given: Distribution) -> tuple[Doubles, Doubles]:
    """Each digit's parameters in steps of their grids, and how far their errors may have grown."""
    logits = given.logits.cpu().numpy()
    if isinstance(given, Categorical):
        return logits * LOG_GRID, np.full(1, float(LOG_GRID))
    mean, log_scale = given.mean.cpu().numpy(), given.log_scale.cpu().numpy()
    count = logits.shape[2]
    steps = np.concatenate([logits * LOG_GRID, mean * MEAN_GRID, log_scale * LOG_GRID], axis=2)
    gains = np.full(steps.shape, LOG_GRID * _MIXTURE_GAIN)
    widest = _GAIN_PER_SCALE * np.exp(log_scale.max(axis=2, keepdims=True))
    gains[..., count : 2 * count] = MEAN_GRID * widest.clip(given.levels / 2, 16 * given.levels)
    return steps, gains


@contextmanager
def _in_float64() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "double" not in str(error).lower():
            raise
        raise UserError(
            f"The network cannot run in float64, as coding needs ({first_line(error)}). "
            "Make it compute in mask.dtype."
        ) from None


class _Coding:
    """The chooser of both directions. A decoder's `x` holds nothing but the padding."""

    def __init__(
        self, model: Ardm, batch: list[tuple[_Group, _Stream]], x: Tensor, real: Tensor, score: bool
    ) -> None:
        self._streams = [stream for _, stream in batch]
        self._last_tiles = np.cumsum([len(group) for group, _ in batch]) - 1
        self._process = model.process
        self._x, self._real = x.to(model.device), real.to(model.device)
        self.scorer = Scorer(model, x, real) if score else None

    def __call__(self, block: Block) -> Tensor:
        known = self.scorer(block) if self.scorer else block.digits(self._x, self._process)
        digits, real = known.cpu().numpy().copy(), block.of(self._real).cpu().numpy()
        given, coded = block.distribution, digits[real]
        steps, gains = _in_steps(given)
        steps, gains = steps[real], gains if gains.ndim == 1 else gains[real]
        edges = [0, *real.sum(axis=1).cumsum()[self._last_tiles].tolist()]
        for stream, own in zip(self._streams, starmap(slice, pairwise(edges)), strict=True):
            if isinstance(given, Categorical):
                code_categorical(stream.coder, stream.guard.round(steps[own], gains), coded[own])
            else:
                rows = stream.guard.round(steps[own], gains[own])
                code_mixtures(stream.coder, rows, given.levels, coded[own])
        digits[real] = coded
        return torch.from_numpy(digits)


class GuardedEngine:
    def __init__(self, model: ModelFile, budget: int | None, device: torch.device) -> None:
        self.model, space = model, model.space
        self.ardm = Ardm(validate(ModelConfig, model.settings), space)
        tensors = {name: torch.tensor(array) for name, array in model.tensors.items()}
        self.ranks, components = tensors.pop("ranks", None), tensors.pop("components", None)
        shape = (self.ardm.process.stages, self.ardm.process.units)
        if (
            self.ranks is None
            or components is None
            or {self.ranks.shape, components.shape} != {shape}
        ):
            raise DamageError(f"the model file {model.name} lacks its order")
        load_weights(self.ardm, tensors, model.name)
        # MPS has no float64.
        self.ardm.double().eval().to(torch.device("cpu") if device.type == "mps" else device)
        # Threads would only fill a GPU's memory, and its first solve is not thread-safe.
        self._turn = threading.Lock() if self.ardm.device.type == "cuda" else nullcontext()
        self.setting = self.ardm.resolve_budget(budget)
        self.policy = optimal_policy(components.double().numpy(), self.setting)
        self.batch_size = self.ardm.examples_per_walk(self.policy)
        self._tile = space.shape if len(space.shape) == 3 else (space.shape[0], 1, space.channels)
        # A stream starts with up to `precision` wasted bits, which small examples would notice.
        self._precision = 24 if self.ardm.process.radix <= 256 else 32
        self._symbols = np.frombuffer(space.alphabet.encode("latin-1"), np.uint8)

    def accepts(self, layout: Layout) -> bool:
        space = self.model.space
        if space.kind == "audio":
            return layout.is_audio and (layout.channels, layout.levels) == (
                space.channels,
                space.levels,
            )
        depth_fits = space.kind == "array" or layout.sample_bytes != 2 or space.levels > 256
        flat_fits = len(space.shape) == 3 or layout.width == 1
        return (
            not layout.is_audio and layout.channels == space.channels and depth_fits and flat_fits
        )

    def rows_per_segment(self, layout: Layout, rows: int) -> int:
        across = -(-layout.width // self._tile[1])
        return self._tile[0] * max(1, _TILES_PER_SEGMENT // across)

    def _groups(self, values: Integers) -> list[_Group]:
        """Views of the tiles in reading order, grouped by stream."""
        height, width, _ = self._tile
        tiles = [
            values[top : top + height, left : left + width]
            for top in range(0, values.shape[0], height)
            for left in range(0, values.shape[1], width)
        ]
        size = max(1, _VALUES_PER_STREAM // self.model.space.dims)
        return [tiles[start : start + size] for start in range(0, len(tiles), size)]

    def _batches(
        self, groups: list[_Group], streams: list[_Stream]
    ) -> Iterator[list[tuple[_Group, _Stream]]]:
        """A group is never split, since its tiles take turns in their stream."""
        size = max(1, self.batch_size // max(map(len, groups), default=1))
        pairs = list(zip(groups, streams, strict=True))
        return (pairs[start : start + size] for start in range(0, len(pairs), size))

    def _walk(self, groups: list[_Group], streams: list[_Stream], score: bool = False) -> float:
        """Code the tiles, and write what was decoded into them. Returns the bits, if scoring."""
        space, bits = self.model.space, 0.0
        for batch in self._batches(groups, streams):
            tiles = [tile for group, _ in batch for tile in group]
            shaped = [tile if len(space.shape) == 3 else tile[:, 0] for tile in tiles]
            x = self.ardm.as_units(torch.from_numpy(np.stack([space.pad(t) for t in shaped])))
            real = torch.from_numpy(np.stack([space.inside(t.shape) for t in shaped])).view(x.shape)
            choose = _Coding(self.ardm, batch, x, real, score)
            assert self.ranks is not None
            with self._turn, _in_float64():
                result = traverse(self.ardm, self.ranks.expand(len(x), -1, -1), self.policy, choose)
            for tile, values in zip(tiles, result.view(-1, *self._tile).cpu().numpy(), strict=True):
                tile[:] = values[tuple(map(slice, tile.shape))]
            bits += float(choose.scorer.bits.sum()) if choose.scorer else 0.0
        return bits

    def _to_model(self, values: Integers) -> Integers | None:
        """A copy in the model's alphabet, or None if a value lies outside it."""
        if len(self._symbols):
            table = np.full(256, self.model.space.levels, np.int32)
            table[self._symbols] = np.arange(len(self._symbols))
            values = table[values]
        return values.copy() if values.max() < self.model.space.levels else None

    def encode_and_score(
        self, segments: Sequence[Integers], score: bool = True
    ) -> tuple[list[bytes | None], float]:
        """The payloads, and the bits that the unrounded model gives the same values."""
        usable = map(self._to_model, segments)
        parts = [[] if values is None else self._groups(values) for values in usable]
        groups = [group for part in parts for group in part]
        symbols = (len(self.policy) * sum(tile.size for tile in group) for group in groups)
        streams = [_Stream(Guard(), rans.encoder(count, self._precision)) for count in symbols]
        bits = self._walk(groups, streams, score)
        coded = iter([stream.guard.pack() + rans.finish(stream.coder) for stream in streams])
        return [varints.join([next(coded) for _ in part]) if part else None for part in parts], bits

    def encode(self, segments: Sequence[Integers], layout: Layout) -> list[bytes | None]:
        return self.encode_and_score(segments, score=False)[0]

    def decode(
        self, payloads: Sequence[bytes], rows: Sequence[int], layout: Layout
    ) -> list[Integers]:
        segments = [np.zeros((height, layout.width, layout.channels), np.int32) for height in rows]
        groups, streams = [], []
        for payload, values in zip(payloads, segments, strict=True):
            groups += (part := self._groups(values))
            for reader in map(varints.Reader, varints.split(payload, len(part))):
                guard = Guard.unpack(reader)
                streams.append(_Stream(guard, rans.decoder(reader.rest(), self._precision)))
        self._walk(groups, streams)
        try:
            for stream in streams:
                rans.finish(stream.coder)
        except DamageError as error:
            raise DamageError(
                f"{error}, as when a plugin's network has been edited since"
            ) from None
        if len(self._symbols):
            return [self._symbols.take(values, mode="clip").astype(np.int32) for values in segments]
        return segments
