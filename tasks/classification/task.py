"""Image classification, on the source alone or adapting to a target, as a task of the loop."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data.domains import UNLABELLED, Domain
from data.examples import describe_splits
from losses.classification import ClassificationObjective
from models.networks.convnet import ConvNet
from tasks.classification.batches import Stream, TrainingBatches, main_rows
from tasks.classification.settings import ClassificationConfig
from utils.errors import UserError
from utils.randomness import generator
from utils.training.task import Batch, Batches, Ratio, Task


class ClassificationTask(Task):
    """A split holds the source's examples, and then the target's if that has labels."""

    config: ClassificationConfig

    def __init__(
        self, config: ClassificationConfig, stored_data: dict[str, Any] | None = None
    ) -> None:
        self.config = config
        self.classes: list[str] = stored_data["classes"] if stored_data else []
        self.classes = self.classes or self.domains["source"].classes
        self.model = ConvNet(config.model, config.images.size, len(self.classes))
        self.objective = ClassificationObjective(self.model, config.association)
        self.main_role = "target" if config.association else "source"
        size = config.train.batch_size
        self._main_rows = main_rows(size, config.mix.ratio) if config.extra else size

    @cached_property
    def domains(self) -> dict[str, Domain]:
        """Those that are evaluated."""
        config = self.config
        source = Domain("source", config.data, config.images, self.classes)
        source.require_labels()
        if len(source.classes) < 2:
            raise UserError(
                f"The source data has only the class {source.classes[0]!r}. data.root needs one "
                "subfolder per class, directly inside it."
            )
        target = config.target and Domain("target", config.target, config.images, source.classes)
        return {"source": source} | ({"target": target} if target else {})

    @cached_property
    def _trained_on(self) -> dict[str, Domain]:
        config = self.config
        domains = dict(self.domains) if config.association else {"source": self.domains["source"]}
        if not len(domains[self.main_role].splits["train"]):
            raise UserError("The target data has no training split to adapt to. Check target.root.")
        if config.extra:
            domains["extra"] = Domain("extra", config.extra, config.images, self.classes)
            domains["extra"].require_labels()
        return domains

    @cached_property
    def _description(self) -> dict[str, Any]:
        domains = self.domains | self._trained_on
        return {"classes": self.classes} | {
            role: describe_splits(d.splits) for role, d in domains.items()
        }

    def describe_data(self) -> dict[str, Any]:
        return self._description

    def _scored(self, split: str) -> list[Domain]:
        return [domain for domain in self.domains.values() if domain.has_labels(split)]

    def count(self, split: str) -> int:
        return sum(len(domain.splits[split]) for domain in self._scored(split))

    def _rows(self) -> dict[str, int]:
        """What each stream gives to a batch."""
        size = self.config.train.batch_size
        rows = {"source": self._main_rows, "target": size, "extra": size - self._main_rows}
        return {role: rows[role] for role in self._trained_on}

    def steps_per_epoch(self, batch_size: int) -> int:
        """An epoch ends with the source or the target, whichever is shorter."""
        rows = {role: count for role, count in self._rows().items() if role != "extra"}
        return max(1, min(len(self.domains[r].splits["train"]) // n for r, n in rows.items()))

    def check_length(self, total_steps: int) -> None:
        if (association := self.config.association) and association.delay >= total_steps:
            raise UserError(
                f"association.delay is {association.delay:,}, but the run has only "
                f"{total_steps:,} steps, so it would never adapt. Lower it, or train longer."
            )

    def training_data(self) -> str:
        sizes = (f"{len(d.splits['train']):,} {role}" for role, d in self._trained_on.items())
        return f"{' and '.join(sizes)} images"

    def remarks(self, micro_batch_size: int) -> list[str]:
        remarks = []
        counts = np.bincount(self.domains["source"].labels["train"], minlength=len(self.classes))
        if empty := [name for name, count in zip(self.classes, counts, strict=True) if not count]:
            remarks.append(
                f"warning: These classes have no training images: {', '.join(empty[:20])}."
            )
        for role, rows in self._rows().items():
            if rows > (count := len(self._trained_on[role].splits["train"])):
                remarks.append(
                    f"warning: A batch takes {rows} {role} images, but there are only {count}, so "
                    "it repeats some."
                )
        if self.config.association:
            remarks.append(
                f"Association: within each process's micro-batch of {micro_batch_size} source and "
                f"{micro_batch_size} target images."
            )
        return remarks

    def batches(self) -> Batches:
        config, size = self.config, self.config.train.batch_size
        balanced = {"source": config.data.balanced, "extra": config.extra and config.extra.balanced}
        streams = {
            role: Stream(domain, config.seed, bool(balanced.get(role)))
            for role, domain in self._trained_on.items()
        }
        return TrainingBatches(
            streams["source"],
            streams.get("extra"),
            streams.get("target"),
            size,
            self._main_rows,
            config.mix.smoothing,
            self.steps_per_epoch(size),
        )

    def as_of(self, step: int, batch: Batch, number: int) -> Batch:
        return batch | {"step": torch.full_like(batch["step"], step)}

    def images(self, domain: Domain, split: str, indices: Sequence[int], draw: int = 0) -> Tensor:
        """For evaluation: colours depend on the image's index and the pass alone."""
        purpose = ("evaluation", domain.role, split, draw)
        rngs = [generator(self.config.seed, *purpose, index) for index in indices]
        return domain.read(split, indices, rngs, augment=False)

    def evaluation_batches(self, split: str, indices: Sequence[int], size: int) -> Iterator[Batch]:
        first = 0
        for domain in self._scored(split):
            labels = domain.labels[split]
            inside = [index - first for index in indices if 0 <= index - first < len(labels)]
            for start in range(0, len(inside), size):
                chosen = inside[start : start + size]
                yield {
                    "x": self.images(domain, split, chosen),
                    "label": torch.from_numpy(labels[chosen]),
                    "is_source": torch.full((len(chosen),), domain.role == "source"),
                }
            first += len(labels)

    def score(self, model: nn.Module, batch: Batch) -> dict[str, Ratio]:
        role, labels = "source" if batch["is_source"][0] else "target", batch["label"]
        logits, count = model(batch["x"])[1], (labels != UNLABELLED).sum()
        nats = F.cross_entropy(logits, labels, ignore_index=UNLABELLED, reduction="sum")
        right = (logits.argmax(dim=1) == labels).sum()
        return {f"{role}_accuracy": (right, count), f"{role}_loss": (nats, count)}

    def summarise(self, means: dict[str, float], examples: int) -> dict[str, float]:
        """`accuracy` and `loss` repeat the figures of the domain that the run is for."""
        prefix = f"{self.main_role}_"
        main = {k.removeprefix(prefix): v for k, v in means.items() if k.startswith(prefix)}
        return main | means

    def illustrate(self, model: nn.Module, folder: Path) -> list[Path]:
        from tasks.classification.predictions import draw_predictions, predict

        limit = self.config.train.eval_examples
        found = [predict(self, model, d, "validation", limit) for d in self.domains.values()]
        return draw_predictions([p for p in found if len(p.indices)], self.classes, folder)
