"""What every data source returns, and how a source without splits holds some out."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from utils.config import Fraction, Location
from utils.console import counted, say
from utils.errors import UserError, suggestion
from utils.files import visible_files
from utils.randomness import derive_seed
from utils.space import Space
from utils.training.run_folder import LOCK
from utils.training.settings import DataConfig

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


class RootedConfig(DataConfig):
    """A `data` section that reads files."""

    root: Annotated[
        tuple[Location, ...],
        BeforeValidator(lambda v: () if v is None else v if isinstance(v, list | tuple) else (v,)),
    ] = ()

    def at(self, root: Path) -> Self:
        """The same reader for other data."""
        return self.model_copy(update={"root": (str(root),)})

    def roots(self) -> list[Path]:
        if not self.root:
            raise UserError("data.root is not set. Pass data.root=PATH, the data to train on.")
        paths = [Path(root) for root in self.root]
        for path in paths:
            if not path.exists():
                others = sorted(other.name for other in path.parent.glob("[!.]*"))
                hint = suggestion(path.name, others, f"{path.parent}/") if others else ""
                remedy = hint if hint.startswith("Did") else "Pass data.root=PATH."
                raise UserError(f"data.root {path} does not exist. {remedy}")
        return paths


class SourceConfig(RootedConfig):
    """A source of integer arrays. `source` names the subclass that reads it."""

    source: str
    augment: tuple[str, ...] = ()
    validation_share: Fraction = 0.05
    test_share: Fraction = 0.1

    def load(self) -> Dataset:
        raise NotImplementedError

    def hold_out(self, groups: Sequence[str], needed: Sequence[str] = SPLITS[1:]) -> list[str]:
        """A split for each item, the same for all of a group. Names alone decide it."""
        ranked = sorted(set(groups), key=lambda name: derive_seed(0, "split", name))
        split_of = dict.fromkeys(ranked, "train")
        for split, share in (("test", self.test_share), ("validation", self.validation_share)):
            if share and split in needed:
                for _ in range(min(max(1, round(share * len(split_of))), len(ranked) - 1)):
                    split_of[ranked.pop()] = split
        return [split_of[group] for group in groups]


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


def report_files(action: str, reasons: dict[str, list[str]]) -> None:
    """Say which files were converted or skipped, in one line per reason."""
    for reason, names in reasons.items():
        shown = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        say(f"{action} {counted(len(names), 'file')} ({reason}): {shown}")


def data_files(root: Path) -> list[Path]:
    """The file itself, or those in a folder. The samples of a run in there are not data."""
    files = visible_files(root) if root.is_dir() else [root]
    runs = {file.parent for file in files if file.name == LOCK} - {root}
    return [file for file in files if runs.isdisjoint(file.parents)] if runs else files
