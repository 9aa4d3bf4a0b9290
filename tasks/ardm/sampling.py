"""Drawing new examples, and filling in the hidden part of given ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from data.examples import Values
from models.ardm.model import Ardm
from models.ardm.policy import Policy, naive_starts, optimal_policy
from models.ardm.traversal import Observer, Sampler, draw_ranks, traverse
from utils.console import progress
from utils.errors import UserError
from utils.randomness import generator

Mask = NDArray[np.bool_]


@dataclass
class Generation:
    """A model, with the choices that sampling and inpainting share."""

    model: Ardm
    components: NDArray[np.float64]  # (stages, units), from the tracker
    budget: int | None = None
    seed: int = 0
    temperature: float = 1.0
    spread: float = 1.0
    naive: bool = False
    confident_first: bool = False
    show_progress: bool = False

    def __post_init__(self) -> None:
        self.calls = self.model.resolve_budget(self.budget)
        if not (0 <= self.temperature < np.inf and 0 <= self.spread <= 1):
            raise UserError("The temperature must be finite and at least 0, and the spread 0 to 1.")
        if self.spread != 1 and self.model.space.kind == "text":
            raise UserError("Symbols have no median for --spread to pull to. Use --temperature.")
        if self.confident_first and self.model.fixed_order:
            raise UserError("This model generates left to right. Leave out --confident-first.")

    def policy(self, given: int = 0) -> Policy:
        hidden = self.model.process.units - given
        budget = min(self.calls, hidden)
        if self.naive:
            return [[given + start for start in naive_starts(hidden, budget)]] * len(
                self.components
            )
        return optimal_policy(self.components, budget, given)

    def sample(self, count: int, observe: Observer | None = None) -> Values:
        """(count, *shape). An example depends on the seed and its number, not on `count`."""
        shape = self.model.space.shape
        return self._complete(
            np.zeros((count, *shape), np.int32), np.zeros(shape, bool), 0, observe
        )

    def _complete(
        self, x: Values, known: Mask, part: int, observe: Observer | None = None
    ) -> Values:
        model = self.model
        given = model.as_units(torch.from_numpy(known[None]))[0].all(dim=1)
        if model.fixed_order and not given[: int(given.sum())].all():
            raise UserError(
                "A left-to-right model can only continue an example, not fill a gap in it. "
                "Train with model.order=random to inpaint."
            )
        policy = self.policy(int(given.sum()))
        size = model.examples_per_call if self.confident_first else model.examples_per_walk(policy)
        size = len(x) if observe else size
        calls = -(-len(x) // size) * sum(map(len, policy))
        results = []
        with progress(calls, "sampling", "call", show=self.show_progress) as bar:

            def tick(values: torch.Tensor, known: torch.Tensor, stage: int) -> None:
                bar.update()
                if observe:
                    observe(values, known, stage)

            for start in range(0, len(x), size):
                batch = model.as_units(torch.from_numpy(x[start : start + size]))
                rngs = [generator(self.seed, "sample", part, start + i) for i in range(len(batch))]
                results.append(
                    traverse(
                        model,
                        torch.stack([draw_ranks(model, rng, first=given) for rng in rngs]),
                        policy,
                        Sampler(rngs, self.temperature, self.spread),
                        given=batch * given[:, None],
                        confident_first=self.confident_first,
                        observe=tick,
                    ).cpu()
                )
        return torch.cat(results).view(x.shape).numpy().astype(np.int32)

    def inpaint(self, values: Values, fill: Mask, count: int = 1) -> Values:
        """`count` copies of `values`, drawn anew where `fill` is set: (count, *values.shape).

        `values` is (*spatial, C) of any extent and `fill` is (*spatial). Where the example is
        larger than the model's, windows cover the gap one after another.
        """
        space = self.model.space
        if values.ndim != len(space.shape) or values.shape[-1] != space.channels:
            raise UserError(f"The example has shape {values.shape}, the model {space.shape}.")
        if fill.shape != values.shape[:-1]:
            raise UserError(
                f"The mask has size {fill.shape}, but the example {values.shape[:-1]}. "
                "Make them the same size."
            )
        if not fill.any():
            raise UserError("The mask selects nothing. Mark the part to fill.")
        kept = values[~fill]
        if values.dtype.kind not in "iu" or ((kept < 0) | (kept >= space.levels)).any():
            raise UserError(f"The example must hold integers from 0 to {space.levels - 1}.")
        result, unfilled = np.repeat(values[None], count, 0).astype(np.int32), fill.copy()
        windows = list(_windows(fill, space.shape[:-1]))
        several = len(windows) > 1
        filler = replace(self, show_progress=self.show_progress and not several)
        with progress(
            len(windows), "filling", "window", show=self.show_progress and several
        ) as bar:
            for part, window in enumerate(windows):
                pieces, todo = result[(slice(None), *window)], unfilled[window]
                corner = tuple(map(slice, todo.shape))
                known = np.zeros(space.shape, bool)  # What lies beyond a small example is unknown.
                known[corner] = ~todo[..., None]
                drawn = filler._complete(np.stack([space.pad(p) for p in pieces]), known, part)
                pieces[:, todo] = drawn[(slice(None), *corner)][:, todo]
                todo[...] = False
                bar.update()
        return result


def _windows(fill: Mask, size: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    """Each is centred on what is left if that fits, and else over its first corner."""
    places, last = np.argwhere(fill), np.maximum(np.array(fill.shape) - size, 0)
    while len(places):
        first, low, high = places[0], places.min(axis=0), places.max(axis=0) + 1
        starts = np.where(high - low <= size, (low + high - size) // 2, first - np.array(size) // 3)
        starts = np.clip(starts, 0, last)
        yield tuple(slice(start, start + n) for start, n in zip(starts, size, strict=True))
        places = places[((places < starts) | (places >= starts + size)).any(axis=1)]
