"""An ARDM's evaluation. The extensive one compares policies, and samples from each."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from data.examples import Joined
from models.ardm.policy import decreasing, expected_cost
from tasks.ardm.illustrations import draw_samples, illustrate
from tasks.ardm.sampling import Generation
from tasks.ardm.task import ArdmTask
from tasks.reports import Report, Request, score_split
from utils.files import write_text
from utils.plots.charts import draw_budgets
from utils.training.evaluation import evaluate

Measure = Callable[[], dict[str, float]]
_POLICIES = ("naive", "optimal")


def under_budget(
    task: ArdmTask, budget: int, measure: Measure, naive: bool = False
) -> dict[str, float]:
    """Measure the bound of generating in `budget` calls a stage, averaged over orders."""
    task.evaluated_policy = Generation(
        task.model, task.tracker.components(), budget, naive=naive
    ).policy()
    try:
        return measure()
    finally:
        task.evaluated_policy = None


def _predicted_cost(task: ArdmTask, budget: int, naive: bool) -> float:
    components = task.tracker.components()
    policy = Generation(task.model, components, budget, naive=naive).policy()
    return sum(map(expected_cost, decreasing(components), policy))


def compare_policies(task: ArdmTask, measure: Measure, chart: Path) -> dict[str, float]:
    units = task.model.process.units
    budgets = sorted({min(budget, units) for budget in (20, 50, 100)})
    curve = np.unique(np.geomspace(min(5, units), min(250, units), 16).round()).astype(int).tolist()
    results: dict[str, float] = {}
    measured: dict[str, dict[int, tuple[float, float]]] = {name: {} for name in _POLICIES}
    for name in _POLICIES:
        for budget in budgets:
            found = under_budget(task, budget, measure, naive=name == "naive")
            measured[name][budget] = (found["bpd"], found["bpd_stderr"])
            found["predicted_bpd"] = _predicted_cost(task, budget, name == "naive")
            results |= {f"{name}_{budget}_{key}": value for key, value in found.items()}
    predicted = {n: {b: _predicted_cost(task, b, n == "naive") for b in curve} for n in _POLICIES}
    draw_budgets(predicted, measured, chart)
    return results


def extensive(
    task: ArdmTask, measure: Measure, folder: Path
) -> tuple[dict[str, float], list[Path]]:
    """Further figures, and the files that were drawn under `folder`."""
    model, settings, components = task.model, task.config.evaluation, task.tracker.components()
    files = illustrate(model, task.tracker, settings.samples, folder, show_progress=True)
    if model.fixed_order:
        return {}, files
    samplers = {"naive": Generation(model, components, naive=True, show_progress=True)}
    if model.process.steps < settings.full_sampler_steps:
        samplers["full"] = Generation(model, components, model.process.units, show_progress=True)
    for name, generation in samplers.items():
        files += draw_samples(generation, settings.samples, folder / name)
    files.append(folder / "budgets.png")
    return compare_policies(task, measure, files[-1]), files


def extensive_in_loop(task: ArdmTask, folder: Path) -> list[Path]:
    """On the loop's share of the validation data. The figures go into a file too."""
    size, limit = task.model.examples_per_call, task.config.train.eval_examples
    measure = partial(evaluate, task, task.model, "validation", batch_size=size, limit=limit)
    figures, files = extensive(task, measure, folder)
    if figures:
        files.append(folder / "policies.txt")
        write_text(files[-1], "".join(f"{name:26}{value:.4f}\n" for name, value in figures.items()))
    return files


def report_ardm(task: ArdmTask, request: Request, folder: Path) -> Report:
    request.allow("ardm", "data", "budget", "extensive")
    split, size = request.split, task.model.examples_per_call
    if request.data:
        task.config = task.config.model_copy(update={"data": task.config.data.at(request.data)})
        task.data.splits[split] = Joined(task.data.splits.values())
    examples = 0

    def measure() -> dict[str, float]:
        nonlocal examples
        examples = (report := score_split(task, request, size)).examples
        return report.figures

    figures = under_budget(task, request.budget, measure) if request.budget else measure()
    more, files = extensive(task, measure, folder) if request.extensive else ({}, [])
    return Report(examples, figures | more, files)
