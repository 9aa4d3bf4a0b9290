"""The kriging network: a Gaussian process on the nearest known values, steered by an MLP.

In a random order every position has another pattern of known neighbours, and the best linear
prediction from them is the solution of a linear system. A small network learns that badly, so
this one only chooses the kernel, solves the system, and then corrects the result. Like the
window network, it runs only where a prediction is wanted.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.networks.anchors import place_mixture
from models.networks.layers import zeroed
from models.networks.neighbours import ImageView, SequenceView
from models.networks.settings import KrigingConfig, Ports
from utils.errors import UserError


def krige(covariance: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The last variable's mean and deviation given the others, and those others whitened.

    `covariance` is (..., K + 1, K + 1) and `values` is (..., K).
    """
    factor = torch.linalg.cholesky_ex(covariance).L  # The plain one waits for a GPU.
    white = torch.linalg.solve_triangular(factor[..., :-1, :-1], values[..., None], upper=False)
    return (factor[..., -1, :-1] * white[..., 0]).sum(dim=-1), factor[..., -1, -1], white[..., 0]


class KrigingNetwork(nn.Module):
    def __init__(self, config: KrigingConfig, ports: Ports) -> None:
        super().__init__()
        space = self._space = ports.space
        is_image, width = len(space.shape) == 3, config.width
        if space.channels != (3 if is_image and ports.whole_pixels else 1):
            raise UserError(
                f"The kriging network cannot read {space.channels} channels one by one. Give it "
                "mono sound, grey images, or RGB images with model.head.name=coupled_rgb."
            )
        self.view = (ImageView if is_image else SequenceView)(space, config.neighbours)
        self.input = nn.Linear(self.view.features + 1, width)
        self.before = nn.ModuleList(nn.Linear(width, width) for _ in range(config.depth))
        self.kernel = zeroed(nn.Linear(width, self.view.kernel_inputs))
        self.findings = nn.Linear(space.channels * (2 * config.neighbours + 3), width)
        self.after = nn.ModuleList(nn.Linear(width, width) for _ in range(config.depth))
        self.output = zeroed(nn.Linear(width, ports.outputs))
        self._mixture_share = 2 if ports.whole_pixels else 1  # The other half is couplings.

    def forward(self, x: Tensor, mask: Tensor, time: Tensor, at: Tensor | None) -> Tensor:
        if at is None:
            at = torch.arange(self._space.positions, device=x.device).expand(len(x), -1)
        with torch.autocast(x.device.type, enabled=False):  # The solve needs float32.
            return self._predict(x, mask, time, at)

    def _predict(self, x: Tensor, mask: Tensor, time: Tensor, at: Tensor) -> Tensor:
        near = self.view(x, mask, at)
        progress = (2 * time - 1)[:, None, None].expand(*at.shape, 1)
        h = F.silu(self.input(torch.cat([near.features, progress], dim=-1)))
        for layer in self.before:
            h = h + F.silu(layer(h))
        covariance = self.view.covariance(self.kernel(h), near.offsets)
        if x.shape[-1] > self.view.kernels:
            covariance = torch.cat([covariance, covariance[:, :, -1:]], dim=2)
        mean, deviation, white = krige(covariance, near.deviations)
        # The kernel has unit variance. The whitened neighbours tell the true one.
        size = (white.square().mean(dim=-1) + near.missing**2 + 0.1 / near.spread.square()).sqrt()
        white, spread = white / size[..., None], 0.6 * near.spread * size * deviation + 0.1
        findings = [white, white.abs(), size.log(), deviation.log() + 1, mean.asinh()]
        h = h + self.findings(torch.cat([part.flatten(2) for part in findings], dim=-1))
        for layer in self.after:
            h = h + F.silu(layer(h))
        raw, *couplings = self.output(h).chunk(self._mixture_share, dim=-1)
        levels = self._space.levels
        centre = (near.centre + mean * near.spread).cumsum(dim=-1) + levels // 2
        mixture = place_mixture(raw.unflatten(-1, (x.shape[-1], -1)), centre, spread, levels)
        return torch.cat([mixture, *couplings], dim=-1)
