"""The audio network: gated dilated convolutions that look both ways, after DiffWave."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.networks.anchors import place_mixture, sequence_anchors
from models.networks.layers import InputLayer, TimeEmbedding, select, zeroed
from models.networks.settings import DilatedConvConfig, Ports
from utils.diagnostics.residuals import ResidualSum


def _kaiming(layer: nn.Linear) -> nn.Linear:
    nn.init.kaiming_normal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class GatedBlock(nn.Module):
    """Works on (B, length, width). As matrix products, dilations are quick in any precision."""

    def __init__(self, width: int, dilation: int, last: bool) -> None:
        super().__init__()
        self._dilation = dilation
        self.time = nn.Linear(4 * width, width)
        self.gates = _kaiming(nn.Linear(3 * width, 2 * width))
        self.skip = _kaiming(nn.Linear(width, width))
        # Nothing reads the last block's residual, and DDP refuses unused parameters.
        self.residual = None if last else _kaiming(nn.Linear(width, width))
        self.add = ResidualSum()

    def forward(self, h: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        reach, length = self._dilation, h.shape[1]
        padded = F.pad(h + self.time(time)[:, None], (0, 0, reach, reach))
        taps = torch.cat([padded[:, k * reach : k * reach + length] for k in range(3)], dim=-1)
        signal, gate = self.gates(taps).chunk(2, dim=-1)
        gated = signal.tanh() * gate.sigmoid()
        if self.residual:
            h = self.add(h, self.residual(gated)) / math.sqrt(2)
        return h, gated


class DilatedConv(nn.Module):
    def __init__(self, config: DilatedConvConfig, ports: Ports) -> None:
        super().__init__()
        ports.require_axes(1, "dilated_conv")
        width, count = config.width, config.blocks
        self._levels, self._anchored = ports.space.levels, config.anchored
        features = 4 * ports.space.channels
        self.input = (
            nn.Conv1d(features, width, 5, padding=2)
            if config.anchored
            else InputLayer(ports, width)
        )
        self.time = TimeEmbedding(width)
        self.blocks = nn.ModuleList(
            GatedBlock(width, 2 ** (i % config.dilation_cycle), last=i == count - 1)
            for i in range(count)
        )
        self.hidden = _kaiming(nn.Linear(width, width))
        self.output = zeroed(nn.Linear(width, ports.outputs))

    def forward(self, x: Tensor, mask: Tensor, time: Tensor, at: Tensor | None) -> Tensor:
        if not self._anchored:
            return self._predict(self.input(x, mask).mT.relu(), time, at)
        values = x.to(mask.dtype) - self._levels // 2
        with torch.autocast(x.device.type, enabled=False):
            centre, spread = sequence_anchors(values, mask, self._levels)
        parts = [
            (values - centre) * mask / spread,
            (centre / spread / 2).asinh(),
            mask,
            spread.log() / 2 - 2,
        ]
        raw = self._predict(self.input(torch.cat(parts, dim=-1).mT).mT, time, at)
        centre, spread = select(centre + self._levels // 2, at), select(spread, at)
        return place_mixture(raw.unflatten(-1, (x.shape[-1], -1)), centre, spread, self._levels)

    def _predict(self, h: Tensor, time: Tensor, at: Tensor | None) -> Tensor:
        time = self.time(time)
        skips = h.new_zeros(())
        for block in self.blocks:
            h, gated = block(h, time)
            skips = skips + block.get_submodule("skip")(select(gated, at))
        hidden = self.hidden(skips / math.sqrt(len(self.blocks))).relu()
        with torch.autocast(h.device.type, enabled=False):  # A 16-bit mean needs float32.
            outputs: Tensor = self.output(hidden.to(self.output.weight.dtype))
        return outputs
