"""The ARDM bound, estimated from one network call per example (paper, algorithm 2).

Randomness arrives in the batch, so a test can enumerate it:

    x       (B, *shape)  the examples
    order   (B, N)       the units, in the order of their generation
    step    (B,)         the global step g = stage * N + t
    weight  (B,)         what turns the loss component into an unbiased bound: T for uniform g

A causal network scores units at their own steps, all at once. For it, `order` lists the
units to score, which may be a sample, and `weight` (B, n) is zero where one is padding.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from pydantic import field_validator
from torch import Tensor, nn

from models.ardm.model import Ardm
from utils.config import NonNegative, Positive, Section
from utils.errors import UserError, suggestion
from utils.training.task import Batch, Outcome

BOUNDS = ("order_agnostic", "masked_diffusion")
# Users' own: (bits (B, n), which of those count (B, n), share of steps done (B,)) -> (B,) losses.
OBJECTIVES: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {}


class LossConfig(Section):
    """loss = bound + ce_weight * ce. Only the bound is in bits per dimension."""

    name: str = "order_agnostic"
    ce_weight: NonNegative = 0.0  # lambda in the paper
    stratified_t: bool = True
    units: Positive | None = None  # Score only this many hidden units of each example.

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in (known := [*BOUNDS, *OBJECTIVES]):
            hint = f"{suggestion(name, known)} For one of your own, pass --plugin."
            raise ValueError(f"loss.name cannot be {name!r:.60}. {hint}")
        return name


@dataclass
class Terms:
    """Per example, in bits per dimension."""

    bound: Tensor
    component: Tensor  # The cost of one unit at the example's step.
    ce: Tensor  # The cost of all hidden units.
    unit_bits: Tensor  # (B, n) in plain bits, and zero where a unit is not `counted`.
    counted: Tensor


def estimate(model: Ardm, batch: Batch, scored: int | None = None) -> Terms:
    """With `scored`, only the next units in each order count: a uniform sample of the hidden."""
    count, order = model.process.units, batch["order"]
    x = model.as_units(batch["x"])
    stage, t = batch["step"] // count, batch["step"] % count
    steps = torch.arange(count, device=x.device).expand_as(order)
    known = torch.empty_like(order, dtype=torch.bool).scatter_(1, order, steps < t[:, None])
    if scored is None and not model.fixed_order:
        units, counted, targets = None, ~known, x
    else:
        upcoming = t[:, None] + steps[:, :scored]
        units, counted = order.gather(1, upcoming.clamp_max(count - 1)), upcoming < count
        targets = x.take_along_dim(units[..., None], dim=1)
    nats = -model.log_prob(model(x, known, stage, t, units), targets, stage)
    unit_bits = nats.masked_fill(~counted, 0.0) / math.log(2)
    bits = unit_bits / model.space.dims
    mean = bits.sum(dim=1) / counted.sum(dim=1)  # Each example by its own t.
    # In a random order any hidden unit is as likely to come next; in a fixed one, only one.
    component = bits[:, 0] if model.fixed_order else mean
    bound = batch["weight"].to(bits.dtype) * component
    return Terms(bound, component, mean * (count - t), unit_bits, counted)


def causal_bits(model: Ardm, batch: Batch) -> tuple[Tensor, Tensor]:
    """Each example's bits on its scored units, and the number of dimensions in those."""
    x, units, weight = model.as_units(batch["x"]), batch["order"], batch["weight"]
    zero = torch.zeros(len(x), dtype=torch.int64, device=x.device)
    outputs = model(x, torch.ones_like(x[..., 0], dtype=torch.bool), zero, zero, units)
    nats = -model.log_prob(outputs, x.take_along_dim(units[..., None], dim=1), zero)
    return (nats * weight).sum(dim=1) / math.log(2), weight.sum(dim=1) * model.unit_size


class ArdmObjective(nn.Module):
    def __init__(self, model: Ardm, config: LossConfig) -> None:
        super().__init__()
        self.model, self._config = model, config

    def forward(self, batch: Batch) -> Outcome:
        if self.model.causal:
            bits, dims = (part.sum() for part in causal_bits(self.model, batch))
            return Outcome((bits, dims), {"bpd": (bits.detach(), dims)})
        terms = estimate(self.model, batch, self._config.units)
        loss, examples = terms.bound + self._config.ce_weight * terms.ce, len(terms.bound)
        if own := OBJECTIVES.get(self._config.name):
            loss = own(terms.unit_bits, terms.counted, batch["step"] / self.model.process.steps)
            if loss.shape != (examples,):
                raise UserError(f"The objective {self._config.name} must give one loss an example.")
        return Outcome(
            loss=(loss.sum(), examples),
            metrics={"bpd": (terms.bound.detach().sum(), examples)},
            records={"step": batch["step"], "component": terms.component.detach()},
        )
