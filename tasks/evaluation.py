"""What `evaluate.py` does with a run."""

import math
import tempfile
from contextlib import closing
from pathlib import Path

from tasks.ardm.evaluation import report_ardm
from tasks.ardm.task import ArdmTask
from tasks.classification.evaluation import report_classifier
from tasks.classification.task import ClassificationTask
from tasks.diagnosis import diagnose
from tasks.language.task import LanguageTask
from tasks.reports import Report, Request, score_split
from tasks.run import Run
from utils.console import warn
from utils.training.best import new_best
from utils.training.records import STEP, Table
from utils.training.settings import sign_of_better
from utils.training.summaries import Summaries


def evaluate_run(run: Run, request: Request) -> Report:
    if not request.data and run.task.describe_data() != run.checkpoint["data"]:
        warn(
            "The data has changed since this checkpoint, so its splits may hold what was trained "
            "on. For other data, pass --data."
        )
    if isinstance(run.task, ArdmTask):
        report = report_ardm(run.task, request, run.folder.samples(run.step))
    elif isinstance(run.task, ClassificationTask):
        report = report_classifier(run, request)
    elif isinstance(run.task, LanguageTask) and request.data:
        request.allow("language", "data")
        with tempfile.TemporaryDirectory() as scratch:
            run.task.add_text(request.data, Path(scratch))
            report = score_split(run.task, request, run.config.train.batch_size)
    else:
        request.allow(run.config.task)
        report = score_split(run.task, request, run.config.train.batch_size)
    if request.diagnose:
        more = diagnose(run)
        report = Report(report.examples, report.figures | more.figures, report.files + more.files)
    if report.files:
        show(run, report.files, f"evaluate_{request.split}", report.figures)
    return report


def show(run: Run, files: list[Path], name: str, figures: dict[str, float] | None = None) -> None:
    """Put results in a TensorBoard run of their own, which the trainer never writes to."""
    with closing(Summaries(run.folder.logs / name)) as summaries:
        summaries.files(files, run.step)
        summaries.scalars(figures or {}, run.step)


def record_watched(run: Run, split: str, report: Report) -> None:
    """Log a watcher's result, and keep the best checkpoint if the trainer does not."""
    table, settings = Table(run.folder.logs / f"evaluate_{split}.csv"), run.config.train
    if split == "validation" and not settings.evaluates and settings.best_metric:
        earlier = [float(row.get(settings.best_metric) or "nan") for row in table.rows()]
        choose = max if sign_of_better(settings.best_metric, settings.best_mode) > 0 else min
        best = choose((value for value in earlier if not math.isnan(value)), default=None)
        if new_best(report.figures, best, settings) is not None:
            run.folder.best.save(run.checkpoint, keep=1)
    table.append({STEP: run.step, **report.figures})
    if not report.files:
        show(run, [], f"evaluate_{split}", report.figures)
