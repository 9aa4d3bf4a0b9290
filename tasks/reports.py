"""What `evaluate.py` asks of a task, and what it gets back."""

from dataclasses import dataclass, field
from pathlib import Path

from utils.errors import UserError
from utils.training.evaluation import evaluate, spread_indices
from utils.training.task import Task

_FLAGS = ("data", "budget", "extensive", "passes", "ensemble", "predictions")


@dataclass(frozen=True)
class Request:
    split: str = "test"  # `all` with `data`.
    limit: int | None = None
    ema: bool = True
    data: Path | None = None
    budget: int | None = None
    extensive: bool = False
    passes: int | None = None
    ensemble: tuple[str, ...] = ()
    predictions: Path | None = None
    diagnose: bool = False

    def allow(self, task: str, *flags: str) -> None:
        """An option that would be ignored is an error."""
        for flag in _FLAGS:
            if getattr(self, flag) and flag not in flags:
                raise UserError(
                    f"--{flag} does not apply to a run of the task {task}. Leave it out."
                )


@dataclass
class Report:
    examples: int
    figures: dict[str, float]
    files: list[Path] = field(default_factory=list)


def score_split(task: Task, request: Request, batch_size: int) -> Report:
    split, limit = request.split, request.limit
    figures = evaluate(
        task, task.model, split, batch_size=batch_size, limit=limit, show_progress=True
    )
    return Report(len(spread_indices(task.count(split), limit)), figures)
