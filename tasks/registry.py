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
from tasks.language.files import prepare as prepare_language
from tasks.language.settings import LanguageConfig
from tasks.language.task import LanguageTask
from tasks.listops import ListOpsConfig, ListOpsTask
from tasks.tuning.episodes import prepare as prepare_tuning
from tasks.tuning.policies import copy_policy
from tasks.tuning.settings import TuningConfig
from tasks.tuning.task import TuningTask
from utils.bundled import locate_config
from utils.config import apply_overrides, read_settings, validate
from utils.errors import UserError, suggestion
from utils.randomness import derive_seed
from utils.training.run_folder import RunFolder
from utils.training.settings import RunConfig
from utils.training.task import Task


@dataclass(frozen=True)
class Entry:
    schema: type[RunConfig]
    build: Callable[..., Task]  # (config, a checkpoint's data facts)
    # Writes what the task keeps in its run folder. `build` then also gets the folder's path.
    prepare: Callable[[Any, RunFolder], None] | None = None


TASKS = {
    "ardm": Entry(ArdmConfig, ArdmTask),
    "classification": Entry(ClassificationConfig, ClassificationTask),
    "language": Entry(LanguageConfig, LanguageTask, prepare_language),
    "listops": Entry(ListOpsConfig, ListOpsTask),
    "tuning": Entry(TuningConfig, TuningTask, prepare_tuning),
}


def check_config(settings: Mapping[str, Any]) -> RunConfig:
    name = str(settings.get("task", "ardm"))
    if name not in TASKS:
        raise UserError(f"task cannot be {name!r:.60}. {suggestion(name, sorted(TASKS))}")
    return validate(TASKS[name].schema, {**settings, "task": name})


def load_config(path: Path, overrides: Sequence[str] = ()) -> RunConfig:
    settings = read_settings(locate_config(path))
    for override in overrides:
        other = {"train.steps": "epochs", "train.epochs": "steps"}.get(override.partition("=")[0])
        if other and isinstance(settings.get("train"), dict):
            settings["train"].pop(other, None)  # One way to give the length replaces the other.
        apply_overrides(settings, [override])
    return check_config(settings)


def prepare_run(config: RunConfig, workdir: Path) -> None:
    """What one process must do before any builds the task."""
    config.fetch()
    prepare, policy = TASKS[config.task].prepare, config.schedule.policy
    if not (prepare or policy):
        return
    folder = RunFolder(workdir)
    folder.acquire()
    try:
        if policy:
            copy_policy(Path(policy), folder)
        if prepare:
            prepare(config, folder)
    finally:
        folder.release()


def build_task(
    config: RunConfig, stored_data: dict[str, Any] | None = None, workdir: Path | None = None
) -> Task:
    """The initial weights depend on the config's seed alone."""
    entry = TASKS[config.task]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(config.seed, "weights"))
        return entry.build(config, stored_data, *([workdir] if entry.prepare else []))
