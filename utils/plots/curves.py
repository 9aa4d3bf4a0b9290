"""The training curves of `measurements.csv`, as one picture."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from utils.plots.saving import save_figure

Rows = Sequence[Mapping[str, str]]
_VARIANTS = {
    "": "training batches",
    "eval_": "validation",
    "eval_live_": "validation, live weights",
    "eval_train_": "training data",
}


def _series(rows: Rows, step: str, column: str) -> tuple[list[int], list[float]]:
    steps: list[int] = []
    values: list[float] = []
    for row in rows:
        value = float(row.get(column) or "nan")
        # Rows between evaluations carry the latest result, which is no new point.
        carried = column.startswith("eval_") and values[-1:] == [value]
        if math.isfinite(value) and not carried:
            steps.append(int(row[step]))
            values.append(value)
    return steps, values


def draw_curves(rows: Rows, step: str, path: Path) -> None:
    """A panel per metric, with its training and validation curves together."""
    panels: dict[str, list[str]] = {}
    for column in sorted(rows[-1].keys() - {step, "epoch", "mean_learning_rate"}):
        prefix = max((p for p in _VARIANTS if column.startswith(p)), key=len)
        if not column.endswith("_stderr") and any(_series(rows, step, column)[1]):
            panels.setdefault(column.removeprefix(prefix), []).append(prefix)
    if not panels:
        return
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    lines = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4.6 * columns, 3.2 * lines), layout="constrained")
    for number, (name, prefixes) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(lines, columns, number)
        later: list[float] = []
        for prefix in prefixes:
            steps, values = _series(rows, step, prefix + name)
            marker = "o" if prefix or len(steps) < 3 else None
            order = list(_VARIANTS).index(prefix)
            style: dict[str, Any] = {
                "color": f"C{order}",
                "zorder": 2 + order,
                "marker": marker,
                "markersize": 3,
            }
            axes.plot(steps, values, label=_VARIANTS[prefix], **style)
            later += [v for s, v in zip(steps, values, strict=True) if s > steps[-1] / 20]
        # The first steps' figures would flatten the rest of the curve.
        if name != "learning_rate" and len(later) > 10 and (span := float(np.ptp(later))):
            axes.set_ylim(min(later) - 0.1 * span, max(later) + 0.3 * span)
        axes.set_title(name.replace("_", " "), parse_math=False)
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(alpha=0.3)
        if prefixes != [""]:
            axes.legend()
    save_figure(figure, path)
