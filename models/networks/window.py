"""The window network: an MLP on the known values near a position.

It runs only where a prediction is wanted, so its cost depends neither on the budget nor on the
size of the example. It predicts a logistic mixture relative to an anchor: a local centre and
spread. Trained left to right, it is the model of the file compressor's integer engine.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.networks import audio_features, image_features
from models.networks.anchors import place_mixture
from models.networks.image_features import LIMIT, UNIT
from models.networks.layers import select
from models.networks.settings import Ports, WindowConfig
from utils.errors import UserError

View = tuple[Tensor, Tensor, Tensor]  # Features (C, B, n, F); centre and spread (B, n, C).


class CausalView(nn.Module):
    """The values before each one, as the file compressor sees them. Computed on the CPU."""

    def __init__(self, radius: int, ports: Ports) -> None:
        super().__init__()
        space = self._space = ports.space
        self._is_image = len(space.shape) == 3
        if space.channels not in ((1, 3) if self._is_image else (1, 2)):
            raise UserError(
                f"A left-to-right window network cannot read {space.channels} channels. "
                "Give it grey or RGB images, or mono or stereo sound."
            )
        source = image_features if self._is_image else audio_features
        self.features: int = source.feature_count(radius)
        self.networks = 3 if self._is_image else 1  # Colours differ; left and right do not.
        self._offsets = image_features.causal_offsets(radius)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, x: Tensor, mask: Tensor, time: Tensor, at: Tensor) -> View:
        values, where = x.cpu().numpy().astype(np.int32), at.cpu().contiguous().numpy()
        zero = 0 if self._is_image else self._space.levels // 2
        if self._is_image:
            top = self._space.levels - 1
            arrays = image_features.describe_positions(
                values, where, self._offsets, top, self.features
            )
        else:
            arrays = audio_features.describe_positions(
                values - zero, where, float(zero), self.features
            )
        rows, anchors = (torch.from_numpy(array).to(x.device, mask.dtype) for array in arrays)
        anchors = anchors[..., : 2 * x.shape[-1]]
        return rows / UNIT, anchors[..., ::2] + zero, anchors[..., 1::2]


class MaskedView(nn.Module):
    """Whichever values are known on all sides, for random orders and inpainting."""

    offsets: Tensor

    def __init__(self, radius: int, ports: Ports) -> None:
        super().__init__()
        self._radius, self._space = radius, ports.space
        axes = len(ports.space.shape) - 1
        offsets = torch.tensor(list(itertools.product(range(-radius, radius + 1), repeat=axes)))
        self.register_buffer("offsets", offsets, persistent=False)
        self.features = (2 * len(offsets) + 3) * ports.space.channels + 2
        self.networks = ports.space.channels

    def _windows(self, array: Tensor, at: Tensor) -> Tensor:
        """(B, *spatial, C) -> (B, n, window, C), zero outside the example."""
        sizes: Sequence[int] = array.shape[1:-1]
        padded = F.pad(array, (0, 0, *[self._radius] * (2 * len(sizes))))
        index: Tensor = torch.zeros((), dtype=torch.int64, device=at.device)
        for axis, coordinate in enumerate((at // sizes[1], at % sizes[1]) if sizes[1:] else (at,)):
            moved = coordinate[..., None] + self.offsets[:, axis] + self._radius
            index = index * padded.shape[1 + axis] + moved
        return select(padded.flatten(1, -2), index.flatten(1)).view(*index.shape, -1)

    def forward(self, x: Tensor, mask: Tensor, time: Tensor, at: Tensor) -> View:
        levels = self._space.levels
        values, known = self._windows(x.to(mask.dtype) - levels // 2, at), self._windows(mask, at)
        distance = self.offsets.square().sum(dim=1, keepdim=True).to(mask.dtype)
        weights = known / (distance + 0.25)
        # With nothing known, the small extra weight makes the anchor the whole range.
        support = weights.sum(dim=2) + 1e-6
        centre = (weights * values).sum(dim=2) / support
        deviation = (values - centre[:, :, None]) * known
        spread = ((weights * deviation.abs()).sum(dim=2) + 1e-6 * levels / 4) / support + 0.5
        parts = [
            (deviation / spread[:, :, None]).clamp(-8, 8).flatten(2),
            known.flatten(2),
            spread.log() / 2 - 1,
            centre * (4 / levels),
            support.sqrt(),
            torch.stack([time, torch.ones_like(time)], dim=1)[:, None].expand(*at.shape, 2),
        ]
        features = torch.cat(parts, dim=-1).expand(x.shape[-1], -1, -1, -1)
        return features, centre + levels // 2, spread


class WindowNetwork(nn.Module):
    """No biases: the features include a constant. The output layer also reads the features."""

    def __init__(self, config: WindowConfig, ports: Ports) -> None:
        super().__init__()
        self._space = ports.space
        self.view = (CausalView if ports.causal else MaskedView)(config.radius, ports)
        networks, features = self.view.networks, self.view.features
        self.hidden = nn.ParameterList(
            torch.randn(networks, inputs, config.width) / math.sqrt(inputs)
            for inputs in [features] + [config.width] * (config.depth - 1)
        )
        outputs = ports.outputs // ports.space.channels
        self.output = nn.Parameter(torch.zeros(networks, config.width + features, outputs))

    def forward(self, x: Tensor, mask: Tensor, time: Tensor, at: Tensor | None) -> Tensor:
        if at is None:
            at = torch.arange(self._space.positions, device=x.device).expand(len(x), -1)
        with torch.autocast(x.device.type, enabled=False):
            features, centre, spread = self.view(x, mask, time, at)
        channels = x.shape[-1]
        h = inputs = features.flatten(1, 2)
        for weights in self.hidden:
            h = F.hardtanh(h @ weights[:channels], 0.0, LIMIT / UNIT)  # The integer grid's range.
        width = h.shape[-1]
        raw = h @ self.output[:channels, :width] + inputs @ self.output[:channels, width:]
        raw = raw.to(mask.dtype).unflatten(1, at.shape).movedim(0, 2)  # (B, n, C, outputs)
        return place_mixture(raw, centre, spread, self._space.levels)
