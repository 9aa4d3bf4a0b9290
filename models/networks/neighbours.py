"""The nearest known values around a position, and Gaussian-process kernels over them.

A view gives features from which a network can judge the local texture or spectrum, and turns
the network's answer into the covariance of the neighbours and, last, the position itself.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from utils.space import Space

# Added to each variance. It bounds the condition number, and with it how far machines can differ.
NUGGET = 1e-4


@dataclass
class Neighbours:
    features: Tensor  # (B, n, F)
    offsets: Tensor  # (B, n, K, axes). Missing neighbours are far away, and apart.
    deviations: Tensor  # (B, n, planes, K): from the centre, in units of the spread
    centre: Tensor  # (B, n, planes), in sample steps from the middle level
    spread: Tensor  # (B, n, planes)
    missing: Tensor  # (B, n, 1): the share of the neighbours that do not exist


class ImageView(nn.Module):
    """The planes are R, G - R and B - G. The two differences share a kernel."""

    disc: Tensor
    _RADIUS = 6

    def __init__(self, space: Space, count: int) -> None:
        super().__init__()
        self._space, self._count = space, count
        span, reach = range(-self._RADIUS, self._RADIUS + 1), self._RADIUS * (self._RADIUS + 1)
        disc = sorted((y * y + x * x, y, x) for y in span for x in span)
        nearest_first = [(y, x) for square, y, x in disc if 0 < square <= reach]
        self.register_buffer("disc", torch.tensor(nearest_first), persistent=False)
        self.features = (space.channels + 3) * count + 5 * space.channels + 1
        self.kernels = min(2, space.channels)
        self.kernel_inputs = 4 * self.kernels

    def _nearest(self, planes: Tensor, mask: Tensor, at: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Values (B, n, planes, K), whether each is known (B, n, 1, K), and offsets."""
        radius, width = self._RADIUS, planes.shape[2]
        padded = F.pad(torch.cat([planes, mask[..., :1]], dim=-1), (0, 0, *[radius] * 4))
        rows, stride = padded.shape[1:3]
        top = torch.arange(len(at), device=at.device)[:, None] * rows + at // width + radius
        window = (top * stride + at % width + radius)[..., None] + (
            self.disc[:, 0] * stride + self.disc[:, 1]
        )
        flat, places = padded.flatten(0, 2), torch.arange(len(self.disc), device=at.device)
        keys = places + len(places) * (flat[:, -1] == 0)[window]  # Distinct, so no ties.
        chosen = keys.topk(self._count, largest=False).indices
        found = flat[window.gather(-1, chosen)].mT
        return found[:, :, :-1], found[:, :, -1:], self.disc[chosen].to(mask.dtype)

    def forward(self, x: Tensor, mask: Tensor, at: Tensor) -> Neighbours:
        levels, channels = self._space.levels, x.shape[-1]
        planes = torch.cat([x[..., :1] - levels // 2, x.diff(dim=-1)], dim=-1).to(mask.dtype)
        values, known, offsets = self._nearest(planes, mask, at)
        closeness = known / offsets.square().sum(dim=-1)[:, :, None]
        support = closeness.square().sum(dim=-1) + 1e-6
        centre = (closeness.square() * values).sum(dim=-1) / support
        deviations = (values - centre[..., None]) * known
        usual = torch.where(torch.arange(channels, device=x.device) == 0, 4, 1) * (levels / 1024)
        spread = ((closeness * deviations.abs()).sum(-1) + usual) / (closeness.sum(-1) + 0.05) + 0.3
        deviations = deviations / spread[..., None]
        slopes = deviations @ (offsets * closeness.mT)  # (B, n, planes, 2)
        parts = [
            deviations.clamp(-6, 6),
            offsets * known.mT / 2,
            closeness,
            torch.cat([slopes.square(), slopes.prod(dim=-1, keepdim=True)], dim=-1).asinh(),
            spread.log() - 1.5,
            centre * (4 / levels),
            support.sqrt(),
        ]
        away = 1e3 * torch.arange(1, self._count + 1, device=x.device)[:, None] * (1 - known.mT)
        features = torch.cat([part.flatten(2) for part in parts], dim=-1)
        return Neighbours(features, offsets + away, deviations, centre, spread, 1 - known.mean(-1))

    def covariance(self, inputs: Tensor, offsets: Tensor) -> Tensor:
        """A rational quadratic, stretched and sheared to follow an edge, plus grain."""
        bounded = 3 * (inputs / 3).tanh()
        down, across, shear, grain = bounded.unflatten(-1, (-1, 4, 1)).unbind(-2)
        y, x = F.pad(offsets, (0, 0, 0, 1))[:, :, None].unbind(-1)
        u, v = y * (down - 0.7).exp() + x * shear / 2, x * (across - 0.7).exp()
        squares = (u[..., None] - u[..., None, :]).square() + (
            v[..., None] - v[..., None, :]
        ).square()
        noise = (2 * grain - 5).exp() + NUGGET
        return torch.rsqrt(1 + squares) + torch.diag_embed(noise.expand_as(u))


class SequenceView(nn.Module):
    """Half of the neighbours lie on each side, however far away."""

    _SIDE = 32  # Known values on each side that measure loudness and roughness.
    _ORDERS, _SCALES = 5, (2, 8, 40)
    _LAGS, _KNOTS = 96, 33

    def __init__(self, space: Space, count: int) -> None:
        super().__init__()
        self._space, self._half = space, count // 2
        self.features = 4 * count + self._ORDERS * len(self._SCALES) + 2
        self.kernels, self.kernel_inputs = 1, self._KNOTS

    def _nearest(self, x: Tensor, mask: Tensor, at: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Values, whether each exists, and offsets, in order of position: (B, n, 2 _SIDE)."""
        known, length = mask[..., 0] > 0, x.shape[1]
        before = known.cumsum(dim=1)
        everywhere = torch.arange(length, device=x.device).expand_as(before)
        # Slot i holds the position of the i-th known value. Slot 0 takes all the hidden ones.
        listed = F.pad(torch.zeros_like(before), (0, 1)).scatter_(1, before * known, everywhere)
        steps = torch.arange(1 - self._SIDE, self._SIDE + 1, device=x.device)
        slots = before.gather(1, at)[..., None] + steps
        slots = slots - (known.gather(1, at)[..., None] & (steps <= 0)).long()  # Never itself.
        exists = (slots > 0) & (slots <= before[:, -1:, None])
        places = listed.gather(1, (slots * exists).flatten(1))
        values = (x[..., 0].gather(1, places).view_as(slots) - self._space.levels // 2) * exists
        away = (2 * steps - 1) * (length + self._LAGS)
        offsets = torch.where(exists, places.view_as(slots) - at[..., None], away)
        return values.to(mask.dtype), exists.to(mask.dtype), offsets.to(mask.dtype)

    def _differences(self, values: Tensor, offsets: Tensor) -> list[Tensor]:
        """Divided differences of each order, scaled so that their weights' sizes sum to 1."""
        found, gain = [values], torch.ones_like(values)
        for order in range(1, self._ORDERS):
            span = offsets[..., order:] - offsets[..., :-order]
            values, gain = values.diff(dim=-1) / span, (gain[..., 1:] + gain[..., :-1]) / span
            found.append(values / gain)
        return found

    def _log_sizes(self, difference: Tensor, exists: Tensor) -> Tensor:
        """Its mean size near the position, and over two wider spans."""
        count = difference.shape[-1]
        whole = exists[..., -count:] * exists[..., :count]
        distance = torch.arange(count, dtype=exists.dtype, device=exists.device) - (count - 1) / 2
        weights = torch.stack([-distance.abs() / scale for scale in self._SCALES], dim=1).exp()
        trust = whole + 0.02 * (1 - whole)  # With next to nothing known, a guess takes over.
        sizes = torch.where(whole > 0, difference.abs(), self._space.levels / 256)
        return ((sizes * trust) @ weights / (trust @ weights) + 0.3).log()

    def forward(self, x: Tensor, mask: Tensor, at: Tensor) -> Neighbours:
        values, exists, offsets = self._nearest(x, mask, at)
        centre = values.sum(dim=-1, keepdim=True) / (exists.sum(dim=-1, keepdim=True) + 1e-3)
        values = (values - centre) * exists
        differences = self._differences(values, offsets)
        sizes = [self._log_sizes(difference, exists) for difference in differences]
        spread, roughness = sizes[0][..., 1:2].exp(), sizes[2][..., 1:2]
        first, last = self._SIDE - self._half, self._SIDE + self._half
        near, deviations = offsets[..., first:last], values[..., first:last] / spread
        left, right = offsets[..., self._SIDE - 1, None], offsets[..., self._SIDE, None]
        steps = torch.arange(-self._half, self._half, dtype=mask.dtype, device=x.device) + 0.5
        parts = [
            deviations.asinh(),
            (near.abs() / (steps.abs() + 0.5)).log().clamp_max(4),
            (differences[2][..., first - 1 : last - 1] / roughness.exp()).asinh(),
            offsets.diff(dim=-1)[..., first:last].log().clamp_max(4),
            *(size - roughness for size in sizes),
            roughness / 2 - 2,
            (left * right / (left - right)).log(),
        ]
        features = torch.cat(parts, dim=-1)
        missing = 1 - exists[..., first:last].mean(dim=-1, keepdim=True)
        return Neighbours(
            features, near[..., None], deviations[:, :, None], centre, spread, missing
        )

    def covariance(self, inputs: Tensor, offsets: Tensor) -> Tensor:
        """The inputs are a log power spectrum, at knots that crowd towards low frequencies."""
        lags = torch.arange(self._LAGS + 1, dtype=inputs.dtype, device=inputs.device)
        shares, turns = (lags[:-1] + 0.5) / self._LAGS, lags * (math.pi / self._LAGS)
        knots = torch.arange(self._KNOTS, device=inputs.device)[:, None]
        between = (1 - (shares.sqrt() * (self._KNOTS - 1) - knots).abs()).clamp_min(0)
        power = (2 * inputs @ between - ((math.pi * shares).square() + 0.02).log()).softmax(dim=-1)
        # Bohman's window ends the correlation at the last lag, and keeps it positive definite.
        taper = (1 - turns / math.pi) * turns.cos() + turns.sin() / math.pi
        correlation = power @ ((math.pi * shares[:, None] * lags).cos() * taper)
        places = F.pad(offsets[..., 0], (0, 1)).long()
        apart = (places[..., None] - places[..., None, :]).abs().clamp_max(self._LAGS)
        covariance = correlation.gather(-1, apart.flatten(2)).view_as(apart)
        identity = torch.eye(apart.shape[-1], dtype=inputs.dtype, device=inputs.device)
        return (covariance + NUGGET * identity)[:, :, None]
