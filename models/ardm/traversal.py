"""The one walk through stages and blocks.

Sampling, inpainting, exact likelihood, encoding and decoding differ only in their chooser,
so an encoder and its decoder cannot drift apart.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from models.ardm.distributions import Distribution
from models.ardm.model import Ardm
from models.ardm.policy import Policy
from models.ardm.process import Process


@dataclass
class Block:
    """One value of each unit of a block, waiting for its digit."""

    distribution: Distribution  # (B, n)
    units: Tensor  # (B, n), by increasing rank
    stage: Tensor  # (B,)
    member: int  # Which of each unit's values.

    def of(self, x: Tensor) -> Tensor:
        """This block's entries of a (B, N, unit size) array."""
        return x[..., self.member].gather(1, self.units)

    def digits(self, x: Tensor, process: Process) -> Tensor:
        return process.digit(self.of(x)[..., None], self.stage)[..., 0]


Chooser = Callable[[Block], Tensor]  # Returns the digits, (B, n).
Observer = Callable[[Tensor, Tensor, int], None]  # (values, known, stage) after each block.


@torch.no_grad()
def traverse(
    model: Ardm,
    ranks: Tensor,  # (B, stages, N)
    policy: Policy,
    choose: Chooser,
    *,
    given: Tensor | None = None,
    confident_first: bool = False,
    observe: Observer | None = None,
) -> Tensor:  # (B, N, unit size)
    """Generate every unit from the policy's first start on.

    Units of lower rank keep their values in `given`, which is zero elsewhere. With
    `confident_first`, each block takes the hidden units that the model is surest of.
    """
    process, device = model.process, model.device
    shape = (len(ranks), process.units, model.unit_size)
    x = torch.zeros(shape, dtype=torch.int64) if given is None else given.clone()
    x = x.to(device)
    for number, starts in enumerate(policy):
        stage = torch.full(shape[:1], number, device=device)
        order, place = ranks[:, number].to(device).argsort(dim=1), process.place(stage)[..., 0]
        known = torch.zeros(shape[:2], dtype=torch.bool, device=device)
        known.scatter_(1, order[:, : starts[0]], True)
        for start, end in pairwise([*starts, process.units]):
            units = order[:, start:] if confident_first else order[:, start:end]
            outputs = model(x, known, stage, torch.full_like(stage, start), units)
            values = x.take_along_dim(units[..., None], dim=1)
            if confident_first:
                sureness = model.head.distribution(outputs, values, stage, 0).confidence()
                surest = sureness.argsort(dim=1, descending=True, stable=True)
                order[:, start:] = units.gather(1, surest)
                units, taken = order[:, start:end], surest[:, : end - start, None]
                outputs, values = outputs.take_along_dim(taken, 1), values.take_along_dim(taken, 1)
            for member in range(model.unit_size):
                distribution = model.head.distribution(outputs, values, stage, member)
                digits = choose(Block(distribution, units, stage, member)).to(device)
                values[..., member] += digits * place
            x.scatter_(1, units[..., None].expand_as(values), values)
            known.scatter_(1, units, True)
            if observe:
                observe(x, known, number)
    return x


class Sampler:
    """Each example has its own generator, so the batch size does not change what it draws.

    A `spread` below 1 pulls each draw towards the median. A low temperature instead favours the
    single likeliest value, and so starves shades whose mass is shared among many levels.
    """

    def __init__(
        self,
        generators: Sequence[np.random.Generator],
        temperature: float = 1.0,
        spread: float = 1.0,
    ) -> None:
        self._generators, self._temperature, self._spread = generators, temperature, spread

    def __call__(self, block: Block) -> Tensor:
        draws = [rng.random((block.units.shape[1], 2)) for rng in self._generators]
        uniform = torch.from_numpy(np.stack(draws))
        if self._spread != 1:
            uniform[..., 1] = torch.sigmoid(self._spread * torch.logit(uniform[..., 1], eps=1e-16))
        return block.distribution.sample(uniform, self._temperature)


class Scorer:
    """Writes in the true values, and sums their cost in `bits`. Padding costs nothing."""

    def __init__(self, model: Ardm, x: Tensor, real: Tensor | None = None) -> None:
        self._process, self._x = model.process, x.to(model.device)
        self._real = torch.ones_like(self._x, dtype=torch.bool) if real is None else real
        self._real = self._real.to(model.device)
        self.bits = torch.zeros(len(x), dtype=torch.float64)

    def __call__(self, block: Block) -> Tensor:
        digits = block.digits(self._x, self._process)
        nats = -block.distribution.log_prob(digits).masked_fill(~block.of(self._real), 0.0)
        self.bits += nats.cpu().double().sum(dim=1) / math.log(2)
        return digits


def exact_bits(
    model: Ardm, x: Tensor, ranks: Tensor, policy: Policy, real: Tensor | None = None
) -> Tensor:
    """Each example's negative log-likelihood under this order and policy: (B,) bits."""
    scorer = Scorer(model, x, real)
    traverse(model, ranks, policy, scorer)
    return scorer.bits


def draw_ranks(model: Ardm, rng: np.random.Generator, first: Tensor | None = None) -> Tensor:
    """An order for each stage, (stages, N), in which the units flagged in `first` lead."""
    units = model.process.units
    keys = [
        np.arange(units) if model.fixed_order else rng.permutation(units)
        for _ in range(model.process.stages)
    ]
    ranks = torch.from_numpy(np.stack(keys))
    return ranks if first is None else (ranks - units * first.long()).argsort(1).argsort(1)
