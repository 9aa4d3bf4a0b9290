"""The image network. With a single level it is the paper's U-Net, which never downsamples."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.networks.layers import InputLayer, TimeEmbedding, select, zeroed
from models.networks.settings import Ports, UNetConfig
from utils.diagnostics.residuals import ResidualSum


def _norm(width: int) -> nn.GroupNorm:
    return nn.GroupNorm(math.gcd(32, width // 4), width)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int, time_width: int, dropout: float) -> None:
        super().__init__()
        self.first = nn.Sequential(_norm(inputs), nn.SiLU(), nn.Conv2d(inputs, width, 3, padding=1))
        self.time = nn.Linear(time_width, width)
        self.second = nn.Sequential(
            _norm(width),
            nn.SiLU(),
            nn.Dropout(dropout),
            zeroed(nn.Conv2d(width, width, 3, padding=1)),
        )
        self.shortcut = nn.Identity() if inputs == width else nn.Conv2d(inputs, width, 1)
        self.add = ResidualSum()

    def forward(self, h: Tensor, time: Tensor) -> Tensor:
        change = self.second(self.first(h) + self.time(time)[..., None, None])
        result: Tensor = self.add(self.shortcut(h), change)
        return result


class Attention(nn.Module):
    """One head over all pixels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = _norm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.output = zeroed(nn.Linear(width, width))

    def forward(self, h: Tensor) -> Tensor:
        pixels = self.norm(h).flatten(2).mT[:, None]  # (B, 1, pixels, width)
        attended = F.scaled_dot_product_attention(*self.qkv(pixels).chunk(3, dim=-1))
        result: Tensor = h + self.output(attended[:, 0]).mT.unflatten(2, h.shape[2:])
        return result


class UNet(nn.Module):
    def __init__(self, config: UNetConfig, ports: Ports) -> None:
        super().__init__()
        ports.require_axes(2, "unet")
        self._blocks = config.blocks
        base = config.widths[0]

        def block(inputs: int, width: int) -> ResidualBlock:
            return ResidualBlock(inputs, width, 4 * base, config.dropout)

        self.input = InputLayer(ports, base)
        self.time = TimeEmbedding(base)
        self.down, self.up, self.narrow = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        levels = list(zip(config.widths, config.blocks, strict=True))
        skips, current = [], base
        for width, blocks in levels:
            skips.append(current)
            for _ in range(blocks):
                self.down.append(block(current, width))
                skips.append(current := width)
        self.middle = nn.ModuleList([block(current, config.widths[-1])])
        current = config.widths[-1]
        self.attention = Attention(current) if config.attention else nn.Identity()
        self.middle.append(block(current, current))
        for number, (width, blocks) in enumerate(reversed(levels)):
            if number:
                self.narrow.append(nn.Conv2d(current, width, 1))
            self.up.extend(block(width + skips.pop(), width) for _ in range(blocks + 1))
            current = width
        self.norm = _norm(base)
        kernel = config.output_kernel
        self.output = zeroed(nn.Conv2d(base, ports.outputs, kernel, padding=kernel // 2))

    def forward(self, x: Tensor, mask: Tensor, time: Tensor, at: Tensor | None) -> Tensor:
        h, time = self.input(x, mask), self.time(time)
        down, up, narrow = iter(self.down), iter(self.up), iter(self.narrow)
        skips = []
        for level, blocks in enumerate(self._blocks):
            skips.append(h := F.avg_pool2d(h, 2, ceil_mode=True) if level else h)
            for _ in range(blocks):
                skips.append(h := next(down)(h, time))
        h = self.middle[1](self.attention(self.middle[0](h, time)), time)
        for number, blocks in enumerate(reversed(self._blocks)):
            if number:
                height, width = skips[-1].shape[2:]
                h = F.interpolate(next(narrow)(h), scale_factor=2.0)[..., :height, :width]
            for _ in range(blocks + 1):
                h = next(up)(torch.cat([h, skips.pop()], dim=1), time)
        return self._predict(F.silu(self.norm(h)), at)

    def _predict(self, h: Tensor, at: Tensor | None) -> Tensor:
        """The output convolution, which is wide, computed only where it is wanted."""
        if at is None:
            everywhere: Tensor = self.output(h).flatten(2).mT
            return everywhere
        kernel, width = self.output.kernel_size[0], h.shape[3]
        stride = width + kernel - 1
        padded = F.pad(h.movedim(1, -1), (0, 0, *[kernel // 2] * 4)).flatten(1, 2)
        taps = torch.arange(kernel, device=h.device)
        corners = at // width * stride + at % width
        patches = corners[..., None] + (taps[:, None] * stride + taps).flatten()
        features = select(padded, patches.flatten(1)).view(*at.shape, -1)
        return F.linear(features, self.output.weight.movedim(1, -1).flatten(1), self.output.bias)
