"""A classifier's outputs on one domain: made, joined, scored, saved and drawn."""

import csv
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data.domains import UNLABELLED, Domain
from utils.console import progress
from utils.files import atomic_write, write_text
from utils.plots.classes import draw_confusion, draw_embeddings
from utils.training.evaluation import spread_indices
from utils.training.records import spreadsheet_cell

if TYPE_CHECKING:
    from tasks.classification.task import ClassificationTask

_PIXELS_PER_CALL = 1 << 17
_DRAWN_EMBEDDINGS = 600  # For each domain.


@dataclass
class Predictions:
    role: str
    indices: Tensor
    labels: Tensor  # UNLABELLED where there is none.
    logits: Tensor
    embeddings: Tensor
    names: list[str]

    def figures(self) -> dict[str, float]:
        """Over the labelled examples. Among equal logits the lower class ranks first."""
        logits, labels = (t[self.labels != UNLABELLED] for t in (self.logits, self.labels))
        if not len(labels):
            return {}
        right = logits.argsort(dim=1, descending=True, stable=True)[:, :5] == labels[:, None]
        top = {f"top_{k}_accuracy": float(right[:, :k].sum()) / len(labels) for k in range(1, 6)}
        accuracy = top["top_1_accuracy"]
        return {
            "accuracy": accuracy,
            "accuracy_stderr": math.sqrt(accuracy * (1 - accuracy) / len(labels)),
            "loss": float(F.cross_entropy(logits, labels)),
            **top,
        }

    def save(self, stem: Path, classes: Sequence[str]) -> list[Path]:
        """Arrays, and a table that a spreadsheet opens. Both are sorted by index."""
        order = self.indices.argsort()
        indices, labels, logits = self.indices[order], self.labels[order], self.logits[order]
        chances, guesses = logits.softmax(dim=1).max(dim=1)
        files = [stem.with_suffix(".npz"), stem.with_suffix(".csv")]
        with atomic_write(files[0]) as file:
            np.savez(file, indices=indices, labels=labels, predictions=guesses, logits=logits,
                     classes=classes)  # fmt: skip
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(("index", "file", "label", "prediction", "probability"))
        columns = (column.tolist() for column in (order, indices, labels, guesses, chances))
        for row, index, label, guess, chance in zip(*columns, strict=True):
            names = (self.names[row], "" if label == UNLABELLED else classes[label], classes[guess])
            writer.writerow((index, *map(spreadsheet_cell, names), f"{chance:.4f}"))
        write_text(files[1], "\ufeff" + text.getvalue())  # Without the mark, Excel guesses wrong.
        return files


@torch.no_grad()
def predict(
    task: "ClassificationTask",
    model: nn.Module,
    domain: Domain,
    split: str,
    limit: int | None,
    draw: int = 0,
) -> Predictions:
    examples, device = domain.splits[split], next(model.parameters()).device
    indices = spread_indices(len(examples), limit)
    size, outputs = max(1, _PIXELS_PER_CALL // task.config.images.size**2), []
    with progress(len(indices), f"predicting {domain.role}", "image") as bar:
        for start in range(0, max(1, len(indices)), size):
            images = task.images(domain, split, indices[start : start + size], draw)
            outputs.append([output.cpu() for output in model(images.to(device))])
            bar.update(len(images))
    embeddings, logits = map(torch.cat, zip(*outputs, strict=True))
    labels, names = torch.from_numpy(domain.labels[split][indices]), map(examples.name, indices)
    return Predictions(domain.role, torch.tensor(indices), labels, logits, embeddings, list(names))


def ensemble(members: Sequence[Predictions]) -> Predictions:
    """The logarithm of the mean probabilities. The embeddings are the first member's."""
    first = members[0]
    if not all(m.indices.equal(first.indices) and m.labels.equal(first.labels) for m in members):
        raise ValueError("The members of an ensemble must cover the same examples.")
    if len(members) == 1:
        return first
    log_chances = torch.stack([member.logits.log_softmax(dim=1) for member in members])
    return replace(first, logits=log_chances.logsumexp(dim=0) - math.log(len(members)))


def draw_predictions(
    domains: Sequence[Predictions], classes: Sequence[str], folder: Path, prefix: str = ""
) -> list[Path]:
    files, matrices, points = [folder / f"{prefix}embeddings.png"], {}, {}
    for found in domains:
        labels, guesses = found.labels.numpy(), found.logits.argmax(dim=1).numpy()
        if (known := labels != UNLABELLED).any():
            matrices[found.role] = (labels[known], guesses[known])
        rows = spread_indices(len(labels), _DRAWN_EMBEDDINGS)
        points[found.role] = (
            found.embeddings.numpy()[rows],
            np.where(known, labels, guesses)[rows],
        )
    draw_embeddings(points, classes, files[0])
    if matrices:
        files.append(folder / f"{prefix}confusion.png")
        draw_confusion(matrices, classes, files[1])
    return files
