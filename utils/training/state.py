"""Everything that changes during training, and so everything a checkpoint holds.

Randomness and the data position are functions of the seed and `step`.
"""

import copy
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import nn

from utils.diagnostics.variance import Variances
from utils.training.checkpoints import Checkpoint
from utils.training.ema import Average
from utils.training.history import History
from utils.training.settings import RunConfig
from utils.training.task import Task
from utils.training.totals import Totals
from utils.training.weights import load_weights


@dataclass
class Progress:
    total_steps: int
    reported: bool = True  # False between an update and the evaluation and row that follow it.
    skipped: int = 0
    skipped_in_a_row: int = 0
    best: float | None = None
    evaluation: dict[str, float] = field(default_factory=dict)  # The latest results.


class TrainingState:
    def __init__(
        self, task: Task, config: RunConfig, optimizer: torch.optim.Optimizer, total_steps: int
    ) -> None:
        self._task, self._config, self._optimizer = task, config, optimizer
        decay = config.train.ema_decay
        self.average = None if decay is None else Average(task.model, decay)
        variance = config.diagnostics.variance
        self.variances = Variances(task.model, variance.ema_beta) if variance else None
        self.step = 0  # The number of finished updates.
        self.history = History()
        self.window = Totals()  # Training metrics since the last report,
        self.since_evaluation = Totals()  # and since the last entry of the history.
        self.progress = Progress(total_steps)

    @property
    def evaluated_model(self) -> nn.Module:
        return self.average.model if self.average else self._task.model

    def snapshot(self) -> Checkpoint:
        """A frozen copy on the CPU, which later updates leave alone."""
        frozen: Checkpoint = _freeze(
            {
                "step": self.step,
                "config": self._config.to_dict(),
                "data": self._task.describe_data(),
                "model": self._task.model.state_dict(),
                "average": self.average.model.state_dict() if self.average else None,
                # Only the moments: the optimiser's settings always come from the config.
                "optimizer": self._optimizer.state_dict()["state"],
                "variances": self.variances.averages if self.variances else None,
                "task": self._task.state_dict(),
                "history": self.history.state_dict(),
                "window": self.window.pairs,
                "since_evaluation": self.since_evaluation.pairs,
                "progress": asdict(self.progress),
            }
        )
        return frozen

    def restore(self, checkpoint: Checkpoint, origin: object) -> None:
        checkpoint = _freeze(checkpoint)  # The optimiser would adopt the caller's tensors.
        load_weights(self._task.model, checkpoint["model"], origin)
        if self.average:
            load_weights(self.average.model, checkpoint["average"] or checkpoint["model"], origin)
        groups = self._optimizer.state_dict()["param_groups"]
        self._optimizer.load_state_dict({"state": checkpoint["optimizer"], "param_groups": groups})
        for parameter, moments in self._optimizer.state.items():
            # A fused optimiser needs them in their parameter's layout, which a GPU changes.
            for name in moments.keys() - {"step"}:
                moments[name] = torch.empty_like(parameter).copy_(moments[name])
        if self.variances:
            self.variances.load(checkpoint["variances"])
        self._task.load_state_dict(checkpoint["task"])
        self.step = checkpoint["step"]
        self.history.load_state_dict(checkpoint["history"])
        self.window.pairs = checkpoint["window"]
        self.since_evaluation.pairs = checkpoint["since_evaluation"]
        total_steps = self.progress.total_steps
        self.progress = Progress(**checkpoint["progress"] | {"total_steps": total_steps})


def _freeze(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().to("cpu", copy=True)
    if isinstance(value, dict):
        return {key: _freeze(item) for key, item in value.items()}
    return copy.deepcopy(value)
