"""Training batches from up to three endless streams: the source, extra data and the target."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from data.domains import Domain
from data.samplers import EpochSampler, class_weights
from utils.randomness import derive_seed, generator
from utils.training.task import Batch


def main_rows(batch_size: int, ratio: float) -> int:
    return min(max(round(ratio * batch_size), 1), batch_size - 1)


class Stream:
    def __init__(self, domain: Domain, seed: int, balanced: bool) -> None:
        self._domain, self._seed = domain, derive_seed(seed, domain.role)
        weights = class_weights(domain.labels["train"]) if balanced else None
        self._sampler = EpochSampler(len(domain.splits["train"]), self._seed, weights)

    def images(self, places: Sequence[int]) -> tuple[Tensor, list[int]]:
        """The images at these places of the stream, and their indices."""
        indices = [self._sampler[place] for place in places]
        rngs = [generator(self._seed, "image", place) for place in places]
        return self._domain.read("train", indices, rngs, augment=True), indices

    def labelled(self, places: Sequence[int], smoothing: float) -> Batch:
        x, indices = self.images(places)
        labels = torch.from_numpy(self._domain.labels["train"][indices])
        return {"x": x, "label": labels, "smoothing": torch.full((len(x),), smoothing)}


@dataclass
class TrainingBatches:
    source: Stream
    extra: Stream | None
    target: Stream | None
    batch_size: int
    main: int  # Rows of each batch that come from the source.
    smoothing: float
    steps_per_epoch: int

    def __call__(self, step: int, positions: range) -> Batch:
        size, main = self.batch_size, self.main
        # The source's rows are spread evenly, so that each process's BatchNorm sees the same mix.
        own = [p for p in positions if (p + 1) * main // size > p * main // size]
        batch = self.source.labelled([step * main + p * main // size for p in own], 0.0)
        if self.extra:
            others = sorted(set(positions) - set(own))
            places = [step * (size - main) + p - p * main // size for p in others]
            extra = self.extra.labelled(places, self.smoothing)
            order = torch.tensor(own + others).argsort()
            batch = {name: torch.cat([rows, extra[name]])[order] for name, rows in batch.items()}
        if self.target:
            batch["target"], _ = self.target.images([step * size + p for p in positions])
        steps = torch.full((len(positions),), step)
        return batch | {"step": steps, "epoch": steps // self.steps_per_epoch}
