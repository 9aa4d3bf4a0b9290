"""The tasks, by the name that a config's `task` key gives them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tasks.ardm.settings import ArdmConfig
from tasks.ardm.task import ArdmTask
from tasks.classification.settings import ClassificationConfig
from tasks.classification.task import ClassificationTask
from utils.config import apply_overrides, read_settings, validate
from utils.errors import UserError, suggestion
from utils.randomness import derive_seed
from utils.training.settings import RunConfig
from utils.training.task import Task


@dataclass(frozen=True)
class Entry:
    schema: type[RunConfig]
    build: Callable[[Any, dict[str, Any] | None], Task]  # (config, a checkpoint's data facts)


TASKS = {
    "ardm": Entry(ArdmConfig, ArdmTask),
    "classification": Entry(ClassificationConfig, ClassificationTask),
}


def check_config(settings: Mapping[str, Any]) -> RunConfig:
    name = str(settings.get("task", "ardm"))
    if name not in TASKS:
        raise UserError(f"task cannot be {name!r:.60}. {suggestion(name, sorted(TASKS))}")
    return validate(TASKS[name].schema, {**settings, "task": name})


def load_config(path: Path, overrides: Sequence[str] = ()) -> RunConfig:
    settings = read_settings(path)
    for override in overrides:
        other = {"train.steps": "epochs", "train.epochs": "steps"}.get(override.partition("=")[0])
        if other and isinstance(settings.get("train"), dict):
            settings["train"].pop(other, None)  # One way to give the length replaces the other.
        apply_overrides(settings, [override])
    return check_config(settings)


def build_task(config: RunConfig, stored_data: dict[str, Any] | None = None) -> Task:
    """The initial weights depend on the config's seed alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(config.seed, "weights"))
        return TASKS[config.task].build(config, stored_data)
