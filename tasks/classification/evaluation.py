"""What `evaluate.py` does with a classifier."""

from datetime import UTC, datetime
from pathlib import Path

from torch import nn

from data.arrays import ArraysConfig
from data.domains import Domain
from data.pictures import PicturesConfig
from data.settings import SourceConfig
from tasks.classification.predictions import Predictions, draw_predictions, ensemble, predict
from tasks.classification.task import ClassificationTask
from tasks.reports import Report, Request
from tasks.run import Run
from utils.console import say
from utils.errors import UserError


def _new_data(task: ClassificationTask, path: Path) -> Domain:
    """Pictures or arrays, whatever the run was trained on."""
    config, reader = task.config, task.config.target or task.config.data
    source: SourceConfig
    if not path.exists():
        raise UserError(f"--data {path} does not exist. Check the path.")
    if path.suffix.lower() in (".npy", ".npz") or any(path.glob("*.np[yz]")):
        source = ArraysConfig(source="arrays", kind="image", levels=getattr(reader, "levels", None))
    elif isinstance(reader, PicturesConfig):
        source = reader
    else:
        source = PicturesConfig(source="pictures", size=config.images.size)
    return Domain("new", source.at(path), config.images, task.classes)


def _predict_with_all(
    task: ClassificationTask, models: dict[int, nn.Module], domain: Domain, request: Request
) -> Predictions:
    members, passes = [], request.passes or 1
    for step, model in models.items():
        for draw in range(passes):
            members.append(predict(task, model, domain, request.split, request.limit, draw))
            if len(models) * passes > 1 and (figures := members[-1].figures()):
                accuracy = figures["accuracy"]
                say(f"{domain.role}, step {step}, pass {draw + 1}: accuracy {accuracy:.4f}")
    return ensemble(members)


def report_classifier(run: Run, request: Request) -> Report:
    request.allow("classification", "data", "passes", "ensemble", "predictions")
    task, split = run.task, request.split
    assert isinstance(task, ClassificationTask)
    models = dict(run.model_at(name, request.ema) for name in request.ensemble)
    models = {run.step: task.model} | models  # By step, so that none counts twice.
    domains = [_new_data(task, request.data)] if request.data else task.domains.values()
    found = [_predict_with_all(task, models, d, request) for d in domains if len(d.splits[split])]
    if not found:
        raise UserError(f"The {split} split has no examples. Add data, or use another split.")
    main = next((p for p in found if p.role == task.main_role), found[0])
    report = Report(
        len(main.indices), main.figures() if main.role in ("new", task.main_role) else {}
    )
    for each in () if request.data else found:
        brief = {k: v for k, v in each.figures().items() if not k.startswith("top")}
        report.figures |= {f"{each.role}_{name}": value for name, value in brief.items()}
    if parent := request.predictions or task.config.evaluation.predictions:
        parent = request.predictions or run.folder.path / parent
        folder = parent / f"step_{run.step}_{datetime.now(UTC):%Y-%m-%dT%H-%M-%S}"
        for each in found:
            report.files += each.save(folder / f"{each.role}_{split}", task.classes)
    report.files += draw_predictions(found, task.classes, run.folder.samples(run.step), f"{split}-")
    return report
