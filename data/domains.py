"""Images as a classifier reads them: RGB of one size in [0, 1], with shared class numbers."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from data.arrays import ArraysConfig
from data.augment import find_augmentations
from data.examples import Examples, Joined
from data.settings import SourceConfig
from utils.config import Positive, Section
from utils.console import warn
from utils.errors import UserError, suggestion

UNLABELLED = -1


class ImagesConfig(Section):
    size: Annotated[Positive, Field(le=1024)] = 32
    colourise: bool = False  # Give each grey image two random colours whenever it is read.


class Domain:
    """Without any labels there is nothing to hold out for, and every split is all of it."""

    def __init__(
        self, role: str, source: SourceConfig, images: ImagesConfig, classes: Sequence[str] = ()
    ) -> None:
        """Without `classes`, this domain defines them."""
        self.role, self._images = role, images
        try:
            data = source.load()
        except UserError as error:  # The readers do not know which section they serve.
            key = {"source": "data.root", "new": "--data"}.get(role, f"{role}.root")
            raise UserError(str(error).replace("data.root", key)) from None
        space = data.space
        if isinstance(source, ArraysConfig) and not source.levels:
            # Not the largest value present, or an image's brightness would depend on the others.
            space = replace(space, levels=256 if space.levels <= 256 else 65536)
        self._space = space
        if len(space.shape) != 3 or space.channels not in (1, 3):
            raise UserError(
                f"The {role} data has examples of shape {space.shape}. A classifier needs grey "
                "or RGB images."
            )
        self._augmentations = find_augmentations(source.augment, space)
        # macOS stores an accented name in another form than the one that people type.
        names = [unicodedata.normalize("NFC", name) for name in data.classes]
        self.classes = list(classes) or [name for name in names if name]
        numbers = {name: number for number, name in enumerate(self.classes)}
        renumbered = np.array([numbers.get(name, UNLABELLED) for name in names], np.int64)
        labels = {
            split: np.full(len(e), UNLABELLED) if e.labels is None else renumbered[e.labels]
            for split, e in data.splits.items()
        }
        self.labels: dict[str, NDArray[np.int64]] = labels | {
            "all": np.concatenate([*labels.values()])
        }
        self.splits: dict[str, Examples] = data.splits | {"all": Joined(data.splits.values())}
        used = {
            names[n] for e in data.splits.values() if e.labels is not None for n in set(e.labels)
        }
        if strangers := sorted(used - {"", *self.classes}):
            problem = f"The {role} data has the class {strangers[0]!r}, but the source does not."
            if self.has_labels("all"):
                hint = suggestion(strangers[0], self.classes)
                raise UserError(f"{problem} {hint} Class names must agree between domains.")
            warn(f"{problem} Since no name agrees, it counts as unlabelled.")
        if not self.has_labels("all"):
            self.splits = dict.fromkeys(self.splits, self.splits["all"])
            self.labels = dict.fromkeys(self.labels, self.labels["all"])

    def has_labels(self, split: str) -> bool:
        return bool((self.labels[split] != UNLABELLED).any())

    def require_labels(self) -> None:
        examples, labels = self.splits["train"], self.labels["train"]
        if not self.has_labels("train"):
            raise UserError(
                f"The {self.role} data has no labelled training images. Sort the pictures into "
                "one subfolder per class, or add an array named like train_labels."
            )
        if (labels == UNLABELLED).any():
            stray = examples.name(int(np.argmax(labels == UNLABELLED)))
            raise UserError(
                f"{stray} in the {self.role} data has no class. Move it into a class's subfolder."
            )

    def read(
        self, split: str, indices: Sequence[int], rngs: Sequence[np.random.Generator], augment: bool
    ) -> Tensor:
        """(n, 3, size, size). Each image draws from its own generator alone."""
        size, arrays = self._images.size, []
        if not indices:
            return torch.empty(0, 3, size, size)
        for index, rng in zip(indices, rngs, strict=True):
            values = self.splits[split].read(index, rng if augment else None)
            for change in self._augmentations if augment else ():
                values = change(values, rng)
            arrays.append(self._space.pad(values))
        x = torch.from_numpy(np.stack(arrays)).movedim(-1, 1) / (self._space.levels - 1)
        if x.shape[2:] != (size, size):
            x = F.interpolate(x, (size, size), mode="bilinear", antialias=x.shape[2] > size)
        if x.shape[1] == 1 and self._images.colourise:
            colours = np.stack([rng.random((2, 3, 1, 1), np.float32) for rng in rngs])
            paper, ink = torch.from_numpy(colours).unbind(1)
            x = torch.lerp(paper, ink, x)
        return x.repeat(1, 3, 1, 1) if x.shape[1] == 1 else x  # Pinning refuses an expanded view.
