"""The ListOps classifier as a task of the training loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import nn

from data.examples import SPLITS, digest
from data.listops.expressions import SYMBOLS, Expression, GeneratorConfig, generate
from data.listops.files import TSV_NAMES, read_tsv
from data.samplers import EpochSampler, class_weights
from data.settings import RootedConfig
from losses.classification import SequenceObjective, score_sequences
from models.networks.sequence_classifier import SequenceClassifier, SequenceClassifierConfig
from utils.config import Positive
from utils.console import counted, warn
from utils.errors import UserError
from utils.training.settings import RunConfig
from utils.training.task import Batch, Batches, Ratio, Task

_CLASSES = 10


class ExpressionsConfig(RootedConfig):
    """The TSV files in `root`. Without one, the expressions are generated."""

    generate: GeneratorConfig = GeneratorConfig()
    length: Annotated[Positive, Field(le=65536)] = 2000  # Longer expressions are cut.

    def load(self) -> dict[str, list[Expression]]:
        splits: dict[str, list[Expression]] = {split: [] for split in SPLITS}
        for split, expression in () if self.root else generate(self.generate):
            splits[split].append(expression)
        for root in self.roots() if self.root else ():
            for split, name in TSV_NAMES.items():
                splits[split] += read_tsv(root / name)
        if not splits["train"]:
            raise UserError(f"{TSV_NAMES['train']} in {self.root[0]} has no examples.")
        if cut := sum(len(e.tokens) > self.length for split in splits.values() for e in split):
            warn(f"Cutting {counted(cut, 'expression')} to data.length, {self.length} tokens.")
        return splits


class ListOpsConfig(RunConfig):
    data: ExpressionsConfig = ExpressionsConfig()
    model: SequenceClassifierConfig = SequenceClassifierConfig()


def _collate(expressions: Sequence[Expression], length: int) -> Batch:
    content = bytearray().join(tokens[:length].ljust(length, b"\0") for tokens, _ in expressions)
    tokens = torch.frombuffer(content, dtype=torch.uint8).view(-1, length).long()
    return {"tokens": tokens, "label": torch.tensor([label for _, label in expressions])}


def root_guesses(expressions: Sequence[Expression]) -> torch.Tensor:
    """For each first token, its commonest label among these very expressions."""
    counts = np.zeros((len(SYMBOLS), _CLASSES), np.int64)
    for tokens, label in expressions:
        counts[tokens[0], label] += 1
    return torch.from_numpy(counts.argmax(axis=1))


@dataclass
class TrainingBatches:
    expressions: list[Expression]
    sampler: EpochSampler
    batch_size: int
    length: int

    def __call__(self, step: int, positions: range) -> Batch:
        indices = (self.sampler[step * self.batch_size + position] for position in positions)
        return _collate([self.expressions[index] for index in indices], self.length)


class ListOpsTask(Task):
    config: ListOpsConfig

    def __init__(self, config: ListOpsConfig, stored_data: dict[str, Any] | None = None) -> None:
        self.config = config
        self.model = SequenceClassifier(config.model, len(SYMBOLS), config.data.length, _CLASSES)
        self.objective = SequenceObjective(self.model)

    @cached_property
    def splits(self) -> dict[str, list[Expression]]:
        return self.config.data.load()

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        return {
            name: digest(np.frombuffer(tokens + bytes([0, label]), "u1") for tokens, label in split)
            for name, split in self.splits.items()
        }

    def describe_data(self) -> dict[str, Any]:
        return {"fingerprint": self._fingerprints}

    def count(self, split: str) -> int:
        return len(self.splits[split])

    def batches(self) -> Batches:
        config, expressions = self.config, self.splits["train"]
        labels = np.array([label for _, label in expressions])
        weights = class_weights(labels) if config.data.balanced else None
        sampler = EpochSampler(len(expressions), config.seed, weights)
        return TrainingBatches(expressions, sampler, config.train.batch_size, config.data.length)

    def evaluation_batches(self, split: str, indices: Sequence[int], size: int) -> Iterator[Batch]:
        expressions = self.splits[split]
        guesses = root_guesses(expressions)
        for start in range(0, len(indices), size):
            chosen = [expressions[index] for index in indices[start : start + size]]
            batch = _collate(chosen, self.config.data.length)
            yield batch | {"guess": guesses[batch["tokens"][:, 0]]}

    def score(self, model: nn.Module, batch: Batch) -> dict[str, Ratio]:
        scores, labels = score_sequences(model, batch), batch["label"]
        baseline = ((batch["guess"] == labels).sum(), len(labels))
        return {"accuracy": scores["accuracy"], "root_baseline": baseline, "loss": scores["loss"]}
