"""Predicting relative to a local centre and spread, so that one network serves every loudness."""

import torch
import torch.nn.functional as F
from torch import Tensor

from models.networks.image_features import LOG_SCALE_RANGE

_REACH = 48


def place_mixture(raw: Tensor, centre: Tensor, spread: Tensor, levels: int) -> Tensor:
    """(B, n, C, 3 M) outputs and (B, n, C) anchors, in sample steps, to the head's outputs."""
    logits, shift, log_ratio = raw.chunk(3, dim=-1)
    # Components start at different scales, or they would stay identical.
    stagger = torch.arange(logits.shape[-1], dtype=raw.dtype, device=raw.device) / 2
    half = (levels - 1) / 2
    mean = (centre[..., None] - half + spread[..., None] * shift) / half
    log_scale = (spread[..., None] / half).log() + (log_ratio - stagger).clamp(*LOG_SCALE_RANGE)
    return torch.cat([logits, mean, log_scale], dim=-1).flatten(2)


def _local_mean(values: Tensor, known: Tensor, kernel: Tensor, prior: float) -> Tensor:
    """Of the known values, along (B, length, C). With none in reach it is `prior`."""
    rows = torch.stack([values * known, known]).mT
    total, weight = (
        F.conv1d(rows.flatten(0, 2)[:, None], kernel[None, None], padding=_REACH)
        .view(rows.shape)
        .mT
    )
    result: Tensor = (total + 1e-8 * prior) / (weight + 1e-8)
    return result


def sequence_anchors(values: Tensor, known: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """For values centred on zero: their interpolation from known ones, and its usual error."""
    distance = torch.arange(-_REACH, _REACH + 1, dtype=values.dtype, device=values.device).abs()
    # A known value is left out of its own centre, so its miss shows how rough the signal is.
    centre = _local_mean(values, known, distance.clamp_min(1) ** -3 * (distance > 0), 0.0)
    spread = _local_mean((values - centre).abs(), known, 1 - distance / (_REACH + 1), levels / 64)
    return centre, spread + 0.5
