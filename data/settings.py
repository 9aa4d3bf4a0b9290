"""The `data` section that every source extends, and how one without splits holds some out."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator

from data.examples import SPLITS, Dataset
from utils.config import Fraction, Location
from utils.errors import UserError, suggestion
from utils.randomness import derive_seed
from utils.training.settings import DataConfig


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
        groups = [unicodedata.normalize("NFC", name) for name in groups]  # macOS has another form.
        ranked = sorted(set(groups), key=lambda name: derive_seed(0, "split", name))
        split_of = dict.fromkeys(ranked, "train")
        for split, share in (("test", self.test_share), ("validation", self.validation_share)):
            if share and split in needed:
                for _ in range(min(max(1, round(share * len(split_of))), len(ranked) - 1)):
                    split_of[ranked.pop()] = split
        return [split_of[group] for group in groups]
