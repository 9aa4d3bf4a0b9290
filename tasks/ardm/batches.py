"""Examples joined with their random order and step, in the form that `losses.ardm` reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from data.augment import Augmentation
from data.examples import Examples, Values
from data.samplers import EpochSampler
from losses.ardm import LossConfig
from models.ardm.model import Ardm
from models.ardm.policy import Policy
from utils.randomness import generator
from utils.training.task import Batch, collate

Row = dict[str, Any]


def stratified(count: int, steps: int, rng: Generator) -> NDArray[np.int64]:
    """`count` steps spread evenly over [0, steps) in random order, each one still uniform."""
    return rng.permutation((rng.integers(steps) + np.arange(count) * steps // count) % steps)


class Draws:
    """Makes one example's row. It holds no weights, so it is light to send to a worker."""

    def __init__(self, model: Ardm) -> None:
        self.space, self.process, self.causal = model.space, model.process, model.causal
        self._fixed_order, self._unit_size = model.fixed_order, model.unit_size

    def at_step(self, values: Values, step: int, weight: float, rng: Generator) -> Row:
        units = self.process.units
        order = np.arange(units) if self._fixed_order else rng.permutation(units)
        x = self.space.pad(values)
        return {"x": x, "order": order, "step": np.int64(step), "weight": np.float32(weight)}

    def uniform(self, values: Values, step: int, rng: Generator) -> Row:
        return self.at_step(values, step, self.process.steps, rng)

    def masked_diffusion(self, values: Values, step: int, rng: Generator) -> Row:
        """Hide each unit with probability u, and weight the loss by 1 / u.

        `step` only stratifies u. Hiding a binomial number of units of a random order is the
        same as hiding each one independently.
        """
        stages, units = self.process.stages, self.process.units
        stage, stratum = divmod(step, units)
        u = 1 - (stratum + rng.random()) / units
        hidden = int(rng.binomial(units, u))
        return self.at_step(values, (stage + 1) * units - max(1, hidden), stages * hidden / u, rng)

    def under_policy(self, values: Values, policy: Policy, block: int, rng: Generator) -> Row:
        """`block` is uniform over all stages' blocks, and stands for the steps it covers."""
        units, budget = self.process.units, len(policy[0])
        stage, number = divmod(block, budget)
        start, end = [*policy[stage], units][number : number + 2]
        weight = len(policy) * budget * (end - start)
        return self.at_step(values, stage * units + start, weight, rng)

    def teacher_forced(self, values: Values, scored: int | None, rng: Generator) -> Row:
        """For a causal network: every real unit, or `scored` of them drawn at random."""
        real = self.space.inside(values.shape).reshape(-1, self._unit_size)[:, 0]
        units = np.arange(len(real))
        if scored is not None:
            candidates = units if values.shape == self.space.shape else np.flatnonzero(real)
            units = candidates[rng.integers(len(candidates), size=scored)]
        weight = real[units].astype(np.float32)
        return {"x": self.space.pad(values), "order": units, "weight": weight}


@dataclass
class TrainingBatches:
    """Everything about a row is a function of the seed, the step and its place in the batch."""

    examples: Examples
    sampler: EpochSampler
    augmentations: list[Augmentation]
    draws: Draws
    loss: LossConfig
    batch_size: int
    seed: int

    def __call__(self, step: int, positions: range) -> Batch:
        shared, total = generator(self.seed, "steps", step), self.draws.process.steps
        if self.loss.stratified_t:
            steps = stratified(self.batch_size, total, shared)
        else:
            steps = shared.integers(total, size=self.batch_size)
        return collate([self._row(step, position, int(steps[position])) for position in positions])

    def _row(self, step: int, position: int, g: int) -> Row:
        rng = generator(self.seed, "example", step, position)
        values = self.examples.read(self.sampler[step * self.batch_size + position], rng)
        for augment in self.augmentations:
            values = augment(values, rng)
        if self.draws.causal:
            return self.draws.teacher_forced(values, self.loss.units, rng)
        if self.loss.name == "masked_diffusion":
            return self.draws.masked_diffusion(values, g, rng)
        return self.draws.uniform(values, g, rng)
