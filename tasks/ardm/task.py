"""The ARDM as a task of the training loop."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from data.augment import find_augmentations
from data.examples import Dataset, describe_splits
from data.samplers import EpochSampler, class_weights
from losses.ardm import ArdmObjective, causal_bits, estimate
from models.ardm.kl_tracker import KlTracker
from models.ardm.model import Ardm
from models.ardm.policy import Policy
from tasks.ardm.batches import Draws, Row, TrainingBatches, stratified
from tasks.ardm.settings import ArdmConfig
from utils.errors import UserError
from utils.randomness import generator
from utils.space import Space
from utils.training.task import Batch, Batches, Ratio, Task, collate
from utils.training.totals import standard_error


class ArdmTask(Task):
    config: ArdmConfig
    model: Ardm

    def __init__(self, config: ArdmConfig, stored_data: dict[str, Any] | None = None) -> None:
        """With a checkpoint's description of the data, the data is read only if needed."""
        self.config = config
        self._stored_space = Space.from_dict(stored_data["space"]) if stored_data else None
        self.space = self._stored_space or self.data.space
        self._augmentations = find_augmentations(config.data.augment, self.space)
        self.model = Ardm(config.model, self.space)
        self.objective = ArdmObjective(self.model, config.loss)
        process, kept = self.model.process, 100 if self.space.kind == "text" else 50
        self.tracker = KlTracker(process.stages, process.units, process.levels, kept)
        self._passes_per_example = config.evaluation.passes
        self.evaluated_policy: Policy | None = None  # None evaluates the bound itself.

    @cached_property
    def data(self) -> Dataset:
        data, trained = self.config.data.load(), self._stored_space
        if trained and (data.space.shape != trained.shape or data.space.levels > trained.levels):
            raise UserError(
                f"This data has shape {data.space.shape} and {data.space.levels} levels, but the "
                f"model has {trained.shape} and {trained.levels}. Use data like its own."
            )
        return data

    def on_other_data(self, data: Dataset, passes: int) -> "ArdmTask":
        """A task that shares this one's model, for evaluating on `data`."""
        other = copy.copy(self)
        other.data, other._passes_per_example = data, passes
        return other

    @cached_property
    def _description(self) -> dict[str, Any]:
        return {"space": self.space.to_dict()} | describe_splits(self.data.splits)

    def describe_data(self) -> dict[str, Any]:
        return self._description

    def count(self, split: str) -> int:
        return len(self.data.splits[split])

    def batches(self) -> Batches:
        config, examples, weights = self.config, self.data.splits["train"], None
        if not len(examples):
            raise UserError("No examples are left for training. Add data under data.root.")
        if config.data.balanced:
            if examples.labels is None:
                raise UserError("This data has no labels to balance. Set data.balanced=false.")
            weights = class_weights(examples.labels)
        return TrainingBatches(
            examples,
            EpochSampler(len(examples), config.seed, weights),
            self._augmentations,
            Draws(self.model),
            config.loss,
            config.train.batch_size,
            config.seed,
        )

    def _passes(self, split: str, index: int) -> list[Row]:
        draws, policy = Draws(self.model), self.evaluated_policy
        values = self.data.splits[split].read(index)
        rng = generator(self.config.seed, "evaluation", split, index)
        if draws.causal:
            return [draws.teacher_forced(values, None, rng)]
        passes = self._passes_per_example
        if policy is None:
            steps = stratified(passes, draws.process.steps, rng)
            return [draws.uniform(values, int(step), rng) for step in steps]
        blocks = stratified(passes, sum(map(len, policy)), rng)
        return [draws.under_policy(values, policy, int(block), rng) for block in blocks]

    def evaluation_batches(self, split: str, indices: Sequence[int], size: int) -> Iterator[Batch]:
        """Each tensor is (examples, passes, ...)."""
        for start in range(0, len(indices), size):
            examples = [collate(self._passes(split, i)) for i in indices[start : start + size]]
            yield {name: torch.stack([e[name] for e in examples]) for name in examples[0]}

    def score(self, model: nn.Module, batch: Batch) -> dict[str, Ratio]:
        assert isinstance(model, Ardm)
        passes = [{k: v[:, p] for k, v in batch.items()} for p in range(batch["x"].shape[1])]
        if model.causal:
            bits, dims = (part.cpu().double() for part in causal_bits(model, passes[0]))
            bpd = bits / dims
        else:
            bounds = [estimate(model, p, self.config.evaluation.units).bound for p in passes]
            bpd = torch.stack(bounds).cpu().double().mean(dim=0)
            dims = torch.ones_like(bpd)
        total = dims.sum()
        return {"bpd": (bpd @ dims, total), "square": (bpd.square() @ dims, total)}

    def summarise(self, means: dict[str, float], examples: int) -> dict[str, float]:
        """Examples have independent draws, so their spread includes the estimate's own noise."""
        stderr = standard_error(means["bpd"], means["square"], examples)
        return {"bpd": means["bpd"], "bpd_stderr": stderr}

    def observe(self, records: dict[str, list[Any]]) -> None:
        if records:
            self.tracker.update(records["step"], records["component"])

    def mark_evaluation(self, step: int) -> None:
        if not self.model.causal:
            self.tracker.remember(step)

    def illustrate(self, model: nn.Module, folder: Path) -> list[Path]:
        from tasks.ardm.evaluation import extensive_in_loop
        from tasks.ardm.illustrations import illustrate

        assert isinstance(model, Ardm)
        if self.config.evaluation.extensive:
            averaged = copy.copy(self)
            averaged.model = model
            return extensive_in_loop(averaged, folder)
        return illustrate(model, self.tracker, self.config.evaluation.samples, folder)

    def state_dict(self) -> dict[str, Any]:
        return {"tracker": self.tracker.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.tracker.load_state_dict(state["tracker"])
