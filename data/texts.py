"""Plain text files and text8, cut into pieces of a fixed length."""

import zipfile
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from data import symbols
from data.examples import SPLITS, Dataset, Examples, Values, digest
from data.folders import data_files
from data.settings import SourceConfig
from utils.config import Positive
from utils.errors import UserError, first_line
from utils.formats.text import read_text
from utils.space import Space


def text_files(roots: list[Path]) -> list[Path]:
    """A file that is named, text8 if a folder has it, or else a folder's `.txt` and `.md` files."""
    files = []
    for root in roots:
        inside = data_files(root)
        official = [file for file in inside if file.name in ("text8", "text8.zip")][:1]
        files += official or [f for f in inside if f == root or f.suffix.lower() in (".txt", ".md")]
    if not files:
        raise UserError(f"{roots[0]} holds no .txt or .md files. Name a text file instead.")
    return files


class Pieces(Examples):
    """Consecutive pieces for evaluation; for training, crops that start anywhere."""

    def __init__(self, text: Values, length: int) -> None:
        self._text, self._length = text, length

    def __len__(self) -> int:
        return -(-len(self._text) // self._length)

    def read(self, index: int, rng: np.random.Generator | None = None) -> Values:
        start = index * self._length
        if rng is not None:
            start += int(rng.integers(self._length))
        # The last piece reaches back, so that it is whole: text has no natural padding.
        start = max(0, min(start, len(self._text) - self._length))
        return self._text[start : start + self._length, None]

    def fingerprint(self) -> str:
        return digest([self._text])


class TextsConfig(SourceConfig):
    length: Annotated[Positive, Field(le=65536)] = 256
    alphabet: Literal["bytes", "text8"] = "bytes"
    held_out: Positive = 200 * 1024  # For test the last symbols, for validation those before.

    @model_validator(mode="after")
    def _splits_by_length(self) -> Self:
        for key in ("validation_share", "test_share"):
            if getattr(self, key) != SourceConfig.model_fields[key].default:
                raise ValueError(f"data.{key} does not apply to text. Set data.held_out instead.")
        return self

    def _read(self, path: Path) -> str:
        if path.suffix.lower() != ".zip":
            return read_text(path)
        try:
            return zipfile.Path(path, "text8").read_text(encoding="ascii")
        except (zipfile.BadZipFile, KeyError, FileNotFoundError, UnicodeError) as error:
            raise UserError(f"{path} is not text8.zip ({first_line(error)}). Unpack it.") from None

    def load(self) -> Dataset:
        files = text_files(self.roots())
        alphabet = symbols.TEXT8 if self.alphabet == "text8" else ""
        joined = (" " if alphabet else "\n").join(map(self._read, files))
        text = symbols.encode(joined.rstrip("\n") if alphabet else joined, alphabet)
        held = min(self.held_out, len(text) // 10)
        if held < self.length:
            raise UserError(
                f"{self.root[0]} has {len(text):,} symbols of text, too few to hold out pieces of "
                f"{self.length}. Give at least {10 * self.length:,}, or lower data.length."
            )
        parts = np.split(text, [len(text) - 2 * held, len(text) - held])
        space = Space("text", (self.length, 1), len(alphabet) or 256, alphabet=alphabet)
        return Dataset(
            space, {s: Pieces(p, self.length) for s, p in zip(SPLITS, parts, strict=True)}
        )
