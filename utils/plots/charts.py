"""Charts of an ARDM: its loss components, its cost against the budget, and its sounds."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from numpy.typing import NDArray

from utils.plots.saving import save_figure

_SNAPSHOTS, _POINTS = 20, 200


def draw_components(history: Sequence[tuple[int, NDArray[Any]]], path: Path) -> None:
    """T L_g against g. `history` holds (training step, (stages, units) components)."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot()
    chosen = np.unique(np.linspace(len(history) - 1, 0, _SNAPSHOTS).round().astype(int))
    scale = ScalarMappable(Normalize(0, max(1, history[-1][0])), colormaps["viridis_r"])
    for step, components in (history[index] for index in chosen):
        stages, units = components.shape
        bins = np.array_split(np.arange(units), min(units, max(20, _POINTS // stages)))
        for stage, row in enumerate(components * components.size):
            steps = [stage * units + indices.mean() for indices in bins]
            bits = [row[indices].mean() for indices in bins]
            axes.plot(steps, bits, color=scale.to_rgba(np.array(step)), linewidth=1)
    for border in range(1, stages):
        axes.axvline(border * units, color="grey", linestyle=":")
    latest = history[-1][1] * history[-1][1].size
    axes.set_ylim(0, 1.5 * float(np.quantile(latest, 0.99)) + 1e-9)
    axes.set(xlabel="generation step", ylabel="bits per dimension", title="Loss components")
    axes.grid(alpha=0.3)
    figure.colorbar(scale, ax=axes, label="training step")
    save_figure(figure, path)


def draw_budgets(
    predicted: Mapping[str, Mapping[int, float]],
    measured: Mapping[str, Mapping[int, tuple[float, float]]],
    path: Path,
) -> None:
    """Per policy: the tracker's prediction as a line, (bpd, standard error) as points."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot()
    for number, (name, costs) in enumerate(predicted.items()):
        colour = f"C{number}"
        axes.plot(list(costs), list(costs.values()), color=colour, label=f"{name}, from training")
        means, errors = zip(*measured[name].values(), strict=True)
        budgets, label = list(measured[name]), f"{name}, measured"
        axes.errorbar(budgets, means, errors, fmt="o", color=colour, capsize=3, label=label)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.set(xlabel="network calls per stage", ylabel="bits per dimension", title="Cost by budget")
    axes.grid(alpha=0.3)
    axes.legend()
    save_figure(figure, path)


def draw_spectrograms(sounds: NDArray[Any], rate: int, path: Path) -> None:
    """`sounds` is (count, frames) in [-1, 1]."""
    import torch
    from torchaudio.transforms import Spectrogram

    size = max(2, min(512 if rate > 8000 else 256, sounds.shape[1] // 2))
    transform = Spectrogram(size, hop_length=max(1, size // 4), normalized=True)
    decibels = 10 * np.log10(transform(torch.from_numpy(sounds).float()).numpy() + 1e-12)
    columns = math.ceil(math.sqrt(len(sounds)))
    rows = math.ceil(len(sounds) / columns)
    figure = Figure(figsize=(2.6 * columns + 1.5, 1.8 * rows + 0.8), layout="constrained")
    extent = (0, sounds.shape[1] / rate, 0, rate / 2000)
    for number, power in enumerate(decibels, start=1):
        axes = figure.add_subplot(rows, columns, number)
        image = axes.imshow(power, origin="lower", aspect="auto", extent=extent, vmin=-100, vmax=0)
        axes.label_outer()
    figure.supxlabel("seconds")
    figure.supylabel("kHz")
    figure.colorbar(image, ax=figure.axes, label="dB", shrink=0.8)
    save_figure(figure, path)
