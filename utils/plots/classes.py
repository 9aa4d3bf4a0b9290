"""Charts of a classifier: its confusions, and where each domain's embeddings lie."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from utils.plots.saving import save_figure

Pair = tuple[NDArray[Any], NDArray[Any]]
_MOST_CLASSES, _MOST_NUMBERED, _LONGEST_NAME = 40, 16, 20


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def draw_confusion(domains: Mapping[str, Pair], classes: Sequence[str], path: Path) -> None:
    """Each domain has (labels, predictions). Of many classes, the most mistaken are shown."""
    figure = Figure(figsize=(5.6 * len(domains), 5.4), layout="constrained")
    for number, (role, (labels, guesses)) in enumerate(domains.items(), start=1):
        mistakes = np.bincount(labels[labels != guesses], minlength=len(classes))
        shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
        counts = (labels == shown[:, None]).astype(float) @ (guesses[:, None] == shown)
        shares = counts / np.bincount(labels, minlength=len(classes))[shown, None].clip(1)
        axes = figure.add_subplot(1, len(domains), number)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(counts * (len(shown) <= _MOST_NUMBERED)):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, f"{counts[row, column]:.0f}", color=colour, ha="center",
                      va="center", size=8)  # fmt: skip
        names = [_short(classes[c]) for c in shown]
        style: dict[str, Any] = {"parse_math": False, "size": 9 if len(shown) <= 20 else 6}
        axes.set_xticks(range(len(shown)), names, rotation=90 * (max(map(len, names)) > 2), **style)
        axes.set_yticks(range(len(shown)), names, **style)
        part = f", the {len(shown)} worst classes" if len(shown) < len(classes) else ""
        title = f"{role}: {np.mean(labels == guesses):.1%} of {len(labels):,}{part}"
        axes.set(xlabel="predicted", ylabel="true", title=title)
    save_figure(figure, path)


def _flatten(embeddings: NDArray[Any]) -> NDArray[Any]:
    from sklearn.manifold import TSNE

    embeddings = np.pad(np.nan_to_num(embeddings), ((0, 0), (0, 1)))  # At least two columns.
    if len(np.unique(embeddings, axis=0)) < 4:
        return embeddings[:, :2]
    method = TSNE(perplexity=min(30, len(embeddings) / 4), max_iter=500, random_state=0)
    return np.asarray(method.fit_transform(embeddings))


def draw_embeddings(domains: Mapping[str, Pair], classes: Sequence[str], path: Path) -> None:
    """Each domain has (embeddings, classes). One t-SNE map, coloured in two ways."""
    embeddings, labels = map(np.concatenate, zip(*domains.values(), strict=True))
    roles = np.repeat(list(domains), [len(pair[1]) for pair in domains.values()])
    points = _flatten(embeddings)
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    by_domain, by_class = figure.subplots(1, 2)
    palette = colormaps["tab10" if len(classes) <= 10 else "tab20"]
    for role, marker in zip(domains, "ox", strict=False):
        own = roles == role
        style: dict[str, Any] = {"s": 12, "marker": marker, "alpha": 0.6, "linewidths": 0.8}
        by_domain.scatter(*points[own].T, label=role, **style)
        by_class.scatter(*points[own].T, color=palette(labels[own] % palette.N), **style)
    for label in np.unique(labels)[:_MOST_CLASSES]:
        x, y = np.median(points[labels == label], axis=0)
        box = {"facecolor": "white", "alpha": 0.8, "edgecolor": palette(label % palette.N)}
        by_class.text(x, y, _short(classes[label]), parse_math=False, ha="center", bbox=box)
    by_domain.legend()
    by_domain.set(title="Embeddings by domain (t-SNE)", xticks=[], yticks=[])
    by_class.set(title="By class (the predicted one, if unlabelled)", xticks=[], yticks=[])
    save_figure(figure, path)
