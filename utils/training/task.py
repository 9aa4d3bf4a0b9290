"""All that the training loop knows about a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from utils.console import counted
from utils.training.distributed import World

Batch = dict[str, Tensor]  # Every tensor has one row per example.
Ratio = tuple[Tensor, Tensor | float]  # (total, count)

# (step, positions in the global batch) -> those examples. Loader workers get a pickled copy.
Batches = Callable[[int, range], Batch]


@dataclass
class Outcome:
    """What an objective returns for a micro-batch. The loop does the dividing."""

    loss: Ratio
    metrics: dict[str, Ratio] = field(default_factory=dict)
    records: dict[str, Tensor] = field(default_factory=dict)  # (B,) each, for `Task.observe`.


class Task(ABC):
    """A data source, a model and an objective.

    `objective` is a module that holds `model` and maps a `Batch` to an `Outcome`.
    """

    config: Any  # The task's own subclass of `RunConfig`.
    model: nn.Module
    objective: nn.Module
    makes_its_data = False  # If so, it has none before its first step.

    @abstractmethod
    def describe_data(self) -> dict[str, Any]:
        """Plain facts about the data, stored in checkpoints and compared on resume."""

    @abstractmethod
    def count(self, split: str) -> int:
        """The number of examples in `train`, `validation` or `test`."""

    @abstractmethod
    def batches(self) -> Batches:
        """The training input."""

    @abstractmethod
    def evaluation_batches(self, split: str, indices: Sequence[int], size: int) -> Iterator[Batch]:
        """These examples, at most `size` at a time, with randomness fixed by their index."""

    @abstractmethod
    def score(self, model: nn.Module, batch: Batch) -> dict[str, Ratio]:
        """Totals and counts for an evaluation batch. Changes no state."""

    def steps_per_epoch(self, batch_size: int) -> int:
        return max(1, self.count("train") // batch_size)

    def check_length(self, total_steps: int) -> None:  # noqa: B027
        """Refuse a run whose length does not suit the task's settings."""

    def training_data(self) -> str:
        return counted(self.count("train"), "example")

    def remarks(self, micro_batch_size: int) -> list[str]:
        """What the user should know at the start of training."""
        return []

    def summarise(self, means: dict[str, float], examples: int) -> dict[str, float]:
        """Derive the reported figures from the means over a whole split."""
        return means

    def summarise_training(self, means: dict[str, float]) -> dict[str, float]:
        """The same for the means over the training batches since the last report."""
        return means

    def begin_step(self, t: int, world: World) -> bool:
        """Get ready for update t, before its batch is read. False passes over that update."""
        return True

    def as_of(self, step: int, batch: Batch, number: int) -> Batch:
        """Training batch `number`, brought up to date so that diagnostics see this step's loss."""
        return batch

    def observe(self, records: dict[str, list[Any]]) -> None:  # noqa: B027
        """Take the records of a finished update, in the order of the global batch."""

    def mark_evaluation(self, step: int) -> None:  # noqa: B027
        """Note in the task's state that the loop has evaluated."""

    def illustrate(self, model: nn.Module, folder: Path) -> list[Path]:
        """Write samples under `folder`, and return the files that TensorBoard should show."""
        return []

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain data to keep in checkpoints, besides the model."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Restore what `state_dict` returned."""


def collate(rows: Sequence[Mapping[str, Any]]) -> Batch:
    """Stack rows of NumPy values."""
    return {name: torch.from_numpy(np.stack([row[name] for row in rows])) for name in rows[0]}
