"""What `evaluate.py` does with a run."""

import math
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from data.examples import Joined
from tasks.ardm.evaluation import extensive, under_budget
from tasks.ardm.task import ArdmTask
from tasks.run import Run
from utils.errors import UserError
from utils.training.best import new_best
from utils.training.evaluation import evaluate
from utils.training.records import STEP, Table
from utils.training.summaries import Summaries


@dataclass
class Report:
    split: str
    examples: int
    figures: dict[str, float]
    files: list[Path]


def evaluate_run(
    run: Run, split: str, *, limit: int | None, budget: int | None, in_depth: bool
) -> Report:
    """The split `all` joins the three, for data that the run has never seen."""
    task = run.task
    ardm = task if isinstance(task, ArdmTask) else None
    if ardm is None and (split == "all" or budget or in_depth):
        raise UserError("--data, --budget and --extensive are for ARDMs. Leave them out.")
    if ardm and split == "all":
        ardm.data.splits[split] = Joined(ardm.data.splits.values())

    def measure() -> dict[str, float]:
        size = ardm.model.examples_per_call if ardm else run.config.train.batch_size
        return evaluate(task, task.model, split, batch_size=size, limit=limit, show_progress=True)

    figures = under_budget(ardm, budget, measure) if ardm and budget else measure()
    report = Report(split, min(task.count(split), limit or task.count(split)), figures, [])
    if ardm and in_depth:
        more, report.files = extensive(ardm, measure, run.folder.samples(run.step))
        report.figures |= more
        show(run, report.files, f"evaluate_{split}", report.figures)
    return report


def show(run: Run, files: list[Path], name: str, figures: dict[str, float] | None = None) -> None:
    """Put results in a TensorBoard run of their own, which the trainer never writes to."""
    with closing(Summaries(run.folder.logs / name)) as summaries:
        summaries.files(files, run.step)
        summaries.scalars(figures or {}, run.step)


def record_watched(run: Run, report: Report) -> None:
    """Log a watcher's result, and keep the best checkpoint if the trainer does not."""
    table, settings = Table(run.folder.logs / f"evaluate_{report.split}.csv"), run.config.train
    if report.split == "validation" and settings.eval_every <= 0 and settings.best_metric:
        earlier = [float(row.get(settings.best_metric) or "nan") for row in table.rows()]
        choose = max if settings.best_mode == "max" else min
        best = choose((value for value in earlier if not math.isnan(value)), default=None)
        if new_best(report.figures, best, settings) is not None:
            run.folder.best.save(run.checkpoint, keep=1)
    table.append({STEP: run.step, **report.figures})
    if not report.files:
        show(run, [], f"evaluate_{report.split}", report.figures)
