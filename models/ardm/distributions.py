"""The two families of distribution that a head can give for a digit."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

# In sample steps. Far below one, so that a certain value such as digital silence is free.
MIN_LOG_SCALE = -7.0


def _pick(logits: Tensor, uniform: Tensor, temperature: float) -> Tensor:
    """Invert the CDF in float64, which keeps the tail that float32 noise would cut off."""
    if temperature == 0:
        return logits.argmax(-1)
    cdf = (logits.double() / temperature).softmax(-1).cumsum(-1)
    return (cdf <= uniform[..., None] * cdf[..., -1:]).sum(-1)


@dataclass
class Categorical:
    logits: Tensor  # (..., values); -inf where a value is impossible

    def log_prob(self, value: Tensor) -> Tensor:
        nats = F.cross_entropy(self.logits.flatten(0, -2), value.flatten(), reduction="none")
        return -nats.view_as(value)

    def sample(self, uniform: Tensor, temperature: float = 1.0) -> Tensor:
        """`uniform` is (..., 2) float64 on the CPU: a mixture's component, then a quantile."""
        return _pick(self.logits.cpu(), uniform[..., 1], temperature)

    def confidence(self) -> Tensor:
        """The log-probability of the likeliest value."""
        return self.logits.log_softmax(-1).amax(-1)


@dataclass
class LogisticMixture:
    """Logistics rounded to the integers in [0, levels). The end values take the tails."""

    logits: Tensor  # (..., components)
    mean: Tensor  # In sample steps.
    log_scale: Tensor
    levels: int

    def log_prob(self, value: Tensor) -> Tensor:
        value = value[..., None]
        slope = torch.exp(-self.log_scale)
        offset = value - self.mean
        # sigmoid(a) - sigmoid(z) = sigmoid(a) sigmoid(-z) (1 - exp(z - a)), stable at any scale.
        first, last = value == 0, value == self.levels - 1
        log_mass = (
            F.logsigmoid((offset + 0.5) * slope).masked_fill(last, 0.0)
            + F.logsigmoid((0.5 - offset) * slope).masked_fill(first, 0.0)
            + torch.log(-torch.expm1(-slope)).masked_fill(first | last, 0.0)
        )
        return torch.logsumexp(self.logits.log_softmax(-1) + log_mass, dim=-1)

    def sample(self, uniform: Tensor, temperature: float = 1.0) -> Tensor:
        component = _pick(self.logits.cpu(), uniform[..., 0], temperature)[..., None]
        mean, log_scale = (
            parameter.cpu().double().gather(-1, component)[..., 0]
            for parameter in (self.mean, self.log_scale)
        )
        noise = torch.logit(uniform[..., 1], eps=1e-16) * temperature
        return (mean + log_scale.exp() * noise).round().clamp(0, self.levels - 1).long()

    def confidence(self) -> Tensor:
        """The log-probability at the centre of the tallest component."""
        tallest = (self.logits - self.log_scale).argmax(-1, keepdim=True)
        centre = self.mean.gather(-1, tallest)[..., 0]
        return self.log_prob(centre.round().clamp(0, self.levels - 1).long())


Distribution = Categorical | LogisticMixture
