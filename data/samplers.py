"""Which example stands at each position of the endless training stream."""

import numpy as np
from numpy.typing import NDArray

from utils.randomness import generator


def class_weights(labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """N / count(class) for each example, so that every class present is drawn equally often."""
    return len(labels) / np.bincount(labels)[labels]


class EpochSampler:
    """Each epoch is a shuffle or, with weights, N weighted draws with replacement.

    The order is a function of (seed, epoch), so any process can look up any position.
    """

    def __init__(self, count: int, seed: int, weights: NDArray[np.float64] | None = None) -> None:
        self._count, self._seed = count, seed
        self._chances = None if weights is None else weights / weights.sum()
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def __getitem__(self, position: int) -> int:
        epoch, offset = divmod(position, self._count)
        if epoch != self._epoch:
            rng = generator(self._seed, "epoch", epoch)
            if self._chances is None:
                self._order = rng.permutation(self._count)
            else:
                self._order = rng.choice(self._count, self._count, p=self._chances)
            self._epoch = epoch
        return int(self._order[offset])
