"""A trained run, loaded for evaluation, sampling or compression."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from tasks.ardm.task import ArdmTask
from tasks.registry import build_task, check_config
from utils.allocator import keep_freed_memory
from utils.config import read_settings, validate
from utils.console import say
from utils.diagnostics.settings import DiagnosticsConfig
from utils.errors import UserError
from utils.training.checkpoints import Checkpoint, read_checkpoint
from utils.training.devices import choose_device
from utils.training.run_folder import RunFolder
from utils.training.settings import RunConfig
from utils.training.task import Task
from utils.training.watch import follow
from utils.training.weights import load_weights


@dataclass
class Run:
    folder: RunFolder
    config: RunConfig
    task: Task  # Its model holds the chosen weights, in evaluation mode.
    checkpoint: Checkpoint

    @property
    def step(self) -> int:
        return int(self.checkpoint["step"])

    def model_at(self, checkpoint: str, ema: bool) -> tuple[int, nn.Module]:
        """Another checkpoint's step, and a copy of the model with its weights."""
        model, other = copy.deepcopy(self.task.model), _choose_checkpoint(self.folder, checkpoint)
        load_weights(model, _weights(other, ema), checkpoint)
        return other["step"], model

    @property
    def ardm(self) -> ArdmTask:
        if not isinstance(self.task, ArdmTask):
            raise UserError(f"{self.folder.path} is a {self.config.task} run. This needs an ARDM.")
        return self.task


def _weights(checkpoint: Checkpoint, ema: bool) -> dict[str, Tensor]:
    return dict((ema and checkpoint["average"]) or checkpoint["model"])


def _choose_checkpoint(folder: RunFolder, which: str | None) -> Checkpoint:
    if which in (None, "latest", "best"):
        checkpoint = (folder.best if which == "best" else folder.latest).newest()
        if checkpoint is None:
            remedy = "Set train.best_metric to keep one." if which == "best" else "Train it first."
            raise UserError(f"{folder.path} has no {which or 'latest'} checkpoint. {remedy}")
        return checkpoint
    kept = folder.kept()
    if not str(which).isdecimal() or (step := int(str(which))) not in kept:
        choices = ", ".join(["best", *map(str, sorted(kept))])
        raise UserError(f"{folder.path} has no checkpoint {which}. Choose from {choices}.")
    return read_checkpoint(kept[step])


@dataclass(frozen=True)
class RunChoice:
    """What `--workdir`, `--checkpoint`, `--no-ema` and `--device` ask for."""

    workdir: str | Path | None = None
    checkpoint: str | None = None
    ema: bool = True
    device: str = "auto"

    def open(self) -> Run:
        folder = RunFolder.find(self.workdir)
        return self._load(folder, _choose_checkpoint(folder, self.checkpoint))

    def watch(self, interval: float, name: str) -> Iterator[Run]:
        """Each new checkpoint once, also over restarts of the watcher called `name`."""
        if self.checkpoint:
            raise UserError("--watch follows the newest checkpoint. Leave out --checkpoint.")
        folder = RunFolder.find(self.workdir, patience=30)
        say(f"Watching {folder.path} until its last step.")
        for checkpoint in follow(folder, interval, name):
            yield self._load(folder, checkpoint)

    def _load(self, folder: RunFolder, checkpoint: Checkpoint) -> Run:
        keep_freed_memory()
        device = choose_device(self.device)
        settings = dict(checkpoint["config"])
        current = read_settings(folder.config) if folder.config.is_file() else {}
        for name, section in current.items():  # config.yaml says where the data is now.
            if isinstance(section, dict) and "root" in section and settings.get(name):
                settings[name] = settings[name] | {"root": section["root"]}
        config = check_config(settings)
        if edited := current.get("diagnostics"):  # For --diagnose, which needs no evaluations.
            config = config.model_copy(update={"diagnostics": validate(DiagnosticsConfig, edited)})
        task = build_task(config, checkpoint["data"], folder.path)
        load_weights(task.model, _weights(checkpoint, self.ema), folder.path)
        task.load_state_dict(checkpoint["task"])
        task.model.to(device).eval().requires_grad_(False)
        return Run(folder, config, task, checkpoint)
