"""What every data source returns."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from utils.space import Space

SPLITS = ("train", "validation", "test")
SPLIT_NAMES = {name: name for name in SPLITS} | {"valid": "validation", "val": "validation"}
Values = NDArray[np.integer[Any]]


class Examples(ABC):
    """One split. It must pickle, since loader workers may be spawned."""

    labels: NDArray[np.int64] | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, index: int, rng: np.random.Generator | None = None) -> Values:
        """The example, perhaps shorter than the space. With `rng`, a crop near it will do."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Changes with the data, but not with the folder that holds it."""

    def name(self, index: int) -> str:
        """What a user would look the example up by: its file, or its row."""
        return str(index)


class Joined(Examples):
    """Several splits as one, for evaluating on all of a folder."""

    def __init__(self, parts: Iterable[Examples]) -> None:
        self._parts = list(parts)
        self._starts = np.cumsum([0, *map(len, self._parts)])

    def _locate(self, index: int) -> tuple[Examples, int]:
        part = int(np.searchsorted(self._starts, index, side="right")) - 1
        return self._parts[part], index - int(self._starts[part])

    def name(self, index: int) -> str:
        part, inside = self._locate(index)
        return part.name(inside)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def read(self, index: int, rng: np.random.Generator | None = None) -> Values:
        part, inside = self._locate(index)
        return part.read(inside, rng)

    def fingerprint(self) -> str:
        return digest(part.fingerprint() for part in self._parts)


@dataclass
class Dataset:
    space: Space
    splits: dict[str, Examples]
    classes: list[str] = field(default_factory=list)


def describe_splits(splits: dict[str, Examples]) -> dict[str, Any]:
    """What a checkpoint keeps, to notice other data."""
    return {
        "examples": {name: len(splits[name]) for name in SPLITS},
        "fingerprint": {name: splits[name].fingerprint() for name in SPLITS},
    }


def digest(parts: Iterable[str | NDArray[Any]]) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(ascii(part).encode() if isinstance(part, str) else part.tobytes())
    return hasher.hexdigest()[:16]
