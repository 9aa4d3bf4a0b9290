"""Writing a chart, whole or not at all."""

from pathlib import Path

from matplotlib.figure import Figure

from utils.files import atomic_write


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=100)
