"""Charts of a run's diagnostics."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from utils.diagnostics.lanczos import ritz_pairs, spectral_density
from utils.plots.saving import save_figure

Record = Mapping[str, Any]
_MOST_NAMES = 45


def _by_layer(squares: Record) -> dict[str, Any]:
    """A layer's weight and bias together."""
    layers: dict[str, Any] = {}
    for name, values in squares.items():
        layer = name.removesuffix(".weight").removesuffix(".bias")
        layers[layer] = layers.get(layer, 0) + values
    return {layer: np.sqrt(values) for layer, values in layers.items()}


def draw_norms(steps: Sequence[int], tree: Record, path: Path) -> None:
    """A row for each layer and a column for each step, in four panels."""
    weights, outputs = _by_layer(tree["param_norms_sql2"]), tree.get("intermediate_norms", {})
    absent = np.full(len(steps), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        updates = {k: v / weights[k] for k, v in _by_layer(tree["update_norms_sql2"]).items()}
    panels = {
        "Parameters": weights,
        "Gradients": _by_layer(tree["grad_norms_sql2"]),
        "Update / parameters": updates,
        "Outputs": {layer: outputs.get(layer, absent) for layer in weights},
    }
    rows = range(0, len(weights), -(-len(weights) // _MOST_NAMES))
    figure = Figure(figsize=(14, 2.5 + 0.16 * len(rows)), layout="constrained")
    columns = np.unique(np.linspace(0, len(steps) - 1, 5).round().astype(int))
    for axes, (title, layers) in zip(
        figure.subplots(1, 4, sharey=True), panels.items(), strict=True
    ):
        values = np.ma.masked_less_equal(np.ma.masked_invalid(list(layers.values())), 0)
        top = values.max() if values.count() else 1
        scale = LogNorm(min(top / 10, max(values.min(), top / 1e6)) if values.count() else 0.1, top)
        bar = figure.colorbar(axes.imshow(values, norm=scale, aspect="auto"), location="bottom")
        bar.ax.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xticks(columns, [str(steps[column]) for column in columns])
        axes.set_yticks(rows, [list(weights)[row] for row in rows], size=7, parse_math=False)
        axes.set(title=title, xlabel="step")
    figure.suptitle("L2 norms by layer (white: zero, not finite or not measured)")
    save_figure(figure, path)


def draw_spectrum(record: Record, sigma: float | None, path: Path) -> None:
    titles = {
        "tridiag_hess": "Hessian: density of eigenvalues",
        "tridiag_hess_grad_overlap": "Where the squared gradient lies in that spectrum",
        "tridiag_cov": "Gradient covariance: density of eigenvalues",
    }
    keys = [key for key in titles if key in record]
    figure = Figure(figsize=(7.5, 0.4 + 2.8 * len(keys)), layout="constrained")
    for number, key in enumerate(keys, start=1):
        axes, (values, weights) = figure.add_subplot(len(keys), 1, number), ritz_pairs(record[key])
        axes.set(title=titles[key], xlabel="eigenvalue", ylabel="density")
        if not np.isfinite(values).all():
            axes.text(0.5, 0.5, "not finite", ha="center")
            continue
        width = sigma or (float(np.ptp(values)) or 1.0) / 100
        points = np.linspace(values[0] - 6 * width, values[-1] + 6 * width, 2000)
        density = spectral_density(record[key], points, width)
        floor = max(weights.min(), 1e-10) / width / 100
        axes.fill_between(points, floor, density.clip(floor), alpha=0.6)
        axes.set(yscale="log", ylim=(floor, 3 * density.max()))
        axes.axvline(0, color="grey", linestyle=":")
    save_figure(figure, path)


def draw_sharpness(sharpness: Mapping[int, float], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot()
    axes.plot(list(sharpness), list(sharpness.values()), marker="o", markersize=4)
    if min(sharpness.values()) > 0 and max(sharpness.values()) > 20 * min(sharpness.values()):
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="step", ylabel="largest eigenvalue of the Hessian", title="Sharpness")
    axes.grid(alpha=0.3)
    save_figure(figure, path)


def draw_slices(record: Record, each_end: int, path: Path) -> None:
    """The sharp directions have a panel of their own, or they would flatten the others."""
    last = max(int(key.removeprefix("loss_u")) for key in record if key.startswith("loss_u"))
    panels = {
        "Along the top eigenvectors": {f"loss_hvec{i}": f"number {i + 1}" for i in range(each_end)},
        "Along other directions": {
            f"loss{last}": "gradient",
            f"loss_u{last}": "optimiser's update (it moves left)",
            f"loss_hvec{each_end}": "lowest eigenvector",
        },
    }
    figure = Figure(figsize=(11, 4), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for key in (key for key in lines if key in record):
            axes.plot(record["step_size"], record[key], label=lines[key])
        axes.set(xlabel="distance from the parameters", ylabel="training loss", title=title)
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
    save_figure(figure, path)
