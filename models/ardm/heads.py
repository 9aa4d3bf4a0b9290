"""Heads turn a unit's network outputs into the distribution of each of its digits."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from models.ardm.distributions import MIN_LOG_SCALE, Categorical, Distribution, LogisticMixture
from models.ardm.process import Process

_MAX_LOG_SCALE = 20.0


class Head(ABC):
    @property
    @abstractmethod
    def outputs(self) -> int:
        """Network outputs per unit."""

    @abstractmethod
    def distribution(
        self,
        outputs: Tensor,  # (B, n, self.outputs)
        x: Tensor,  # (B, n, unit_size); only earlier stages and earlier members are read
        stage: Tensor,  # (B,)
        member: int,  # Which of the unit's values.
    ) -> Distribution: ...


@dataclass
class Softmax(Head):
    levels: int

    @property
    def outputs(self) -> int:
        return self.levels

    def distribution(self, outputs: Tensor, x: Tensor, stage: Tensor, member: int) -> Distribution:
        return Categorical(outputs)


def _without_overflow(logits: Tensor, process: Process, x: Tensor, stage: Tensor) -> Categorical:
    """Rule out digits that would take the value to K or beyond."""
    if process.radix**process.stages == process.levels:
        return Categorical(logits)
    digits = torch.arange(process.radix, device=x.device)
    too_large = process.before(x, stage) + digits * process.place(stage) >= process.levels
    return Categorical(logits.masked_fill(too_large, -math.inf))


@dataclass
class DirectDigits(Head):
    """Upscaling with a set of digit logits for each stage."""

    process: Process

    @property
    def outputs(self) -> int:
        return self.process.stages * self.process.radix

    def distribution(self, outputs: Tensor, x: Tensor, stage: Tensor, member: int) -> Distribution:
        by_stage = outputs.unflatten(-1, (self.process.stages, self.process.radix))
        logits = by_stage.take_along_dim(stage[:, None, None, None], dim=2)[:, :, 0]
        return _without_overflow(logits, self.process, x, stage)


@dataclass
class DataDigits(Head):
    """Upscaling with logits for the final value: a digit gets the mass of its values."""

    process: Process

    @property
    def outputs(self) -> int:
        return self.process.levels

    def distribution(self, outputs: Tensor, x: Tensor, stage: Tensor, member: int) -> Distribution:
        radix, stages = self.process.radix, self.process.stages
        # Finite padding: a logsumexp over nothing but -inf has NaN gradients.
        padded = F.pad(outputs, (0, radix**stages - self.process.levels), value=-1e30)
        logits = outputs.new_zeros((*outputs.shape[:2], radix))
        for s in range(stages):
            place = radix ** (stages - 1 - s)
            groups = padded.unflatten(-1, (-1, radix, place))  # (B, n, prefixes, digits, values)
            prefix = (x // (place * radix))[..., None, None]
            masses = groups.take_along_dim(prefix, dim=2)[:, :, 0].logsumexp(-1)
            logits = torch.where((stage == s)[:, None, None], masses, logits)
        return _without_overflow(logits, self.process, x, stage)


def _mixture(logits: Tensor, mean: Tensor, log_scale: Tensor, levels: int) -> LogisticMixture:
    """From the network's range, where the values span [-1, 1], to sample steps."""
    half = (levels - 1) / 2
    log_scale = (log_scale + math.log(half)).clamp(MIN_LOG_SCALE, _MAX_LOG_SCALE)
    return LogisticMixture(logits, mean * half + half, log_scale, levels)


@dataclass
class Logistic(Head):
    """A mixture of logistics for each value: weights, then means, then log-scales."""

    levels: int
    components: int
    spread: bool = True  # Zero outputs tile the range. Off if the network places them itself.

    @property
    def outputs(self) -> int:
        return 3 * self.components

    def distribution(self, outputs: Tensor, x: Tensor, stage: Tensor, member: int) -> Distribution:
        logits, mean, log_scale = outputs.chunk(3, dim=-1)
        if self.spread:
            k = torch.arange(self.components, dtype=mean.dtype, device=mean.device)
            mean = mean + ((2 * k + 1) / self.components - 1)
            log_scale = log_scale - math.log(self.components)
        return _mixture(logits, mean, log_scale, self.levels)


@dataclass
class CoupledRgb(Head):
    """A unit is a pixel, scored as P(R) P(G | R) P(B | R, G) with shared mixture weights."""

    levels: int
    components: int

    @property
    def outputs(self) -> int:
        return 10 * self.components

    def distribution(self, outputs: Tensor, x: Tensor, stage: Tensor, member: int) -> Distribution:
        # A weight, three means, three inverse scales and three couplings per component.
        parts = outputs.chunk(10, dim=-1)
        y = x.to(outputs.dtype) * (2 / (self.levels - 1)) - 1
        mean = parts[1 + member]
        for earlier in range(member):
            mean = mean + parts[6 + member + earlier].tanh() * y[..., earlier, None]
        log_scale = -torch.log(F.softplus(parts[4 + member]).clamp_min(1e-30))
        return _mixture(parts[0], mean, log_scale, self.levels)


@dataclass
class AnchoredRgb(Head):
    """`CoupledRgb` for a network that places its mixtures: a channel follows earlier errors.

    Each channel has weights, means and log-scales. Then each pair, in the order RG, RB, GB, has
    how the first's error moves the second's weights, means and log-scales.
    """

    levels: int
    components: int

    @property
    def outputs(self) -> int:
        return 18 * self.components

    def distribution(self, outputs: Tensor, x: Tensor, stage: Tensor, member: int) -> Distribution:
        own, pairs = outputs.unflatten(-1, (2, 3, 3, self.components)).unbind(-4)
        errors: list[tuple[Tensor, Tensor]] = []
        for channel in range(member + 1):
            logits, mean, log_scale = own[..., channel, :, :].unbind(-2)
            for earlier, (error, surprise) in enumerate(errors):
                to_logits, to_mean, to_scale = pairs[..., channel + earlier - 1, :, :].unbind(-2)
                logits, log_scale = logits + to_logits * surprise, log_scale + to_scale * surprise
                mean = mean + (1 + 0.3 * to_mean) * error
            if channel < member:
                step = 2 / (self.levels - 1)
                error = x[..., channel, None].to(outputs.dtype) * step - 1 - mean
                scale = log_scale.clamp_max(_MAX_LOG_SCALE).exp() + step / 2
                errors.append((error, (error.abs() / scale).log1p()))
        return _mixture(logits, mean, log_scale, self.levels)
