"""A corpus as three streams of lines. No part of it is ever held in memory whole."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from data.examples import digest
from data.settings import RootedConfig
from data.texts import text_files
from utils.config import Positive
from utils.console import progress
from utils.errors import UserError
from utils.formats.text import read_lines

Length = Annotated[Positive, Field(ge=2, le=65536)]
_LONGEST_PART = 1 << 16
_SHARDS = {
    "train": "training-monolingual.tokenized.shuffled/news.en-*",
    "validation": "heldout-monolingual.tokenized.shuffled/news.en.heldout-00001-*",
    "test": "heldout-monolingual.tokenized.shuffled/news.en.heldout-00000-*",
}


def _whole_lines(files: Sequence[Path]) -> Iterator[str]:
    """Each file ends in a line feed, whether or not it was saved with one."""
    for file in files:
        line = "\n"
        for line in read_lines(file, _LONGEST_PART):
            yield line
        if not line.endswith("\n"):
            yield "\n"


@lru_cache(maxsize=1)
def _utf8_size(files: tuple[Path, ...], stamp: str) -> int:
    """`stamp` only keeps the cache fresh."""
    size = 0
    with progress(None, "measuring the text", "B") as bar:
        for line in _whole_lines(files):
            size += len(line.encode())
            bar.update(size - bar.n)
    return size


class CorpusConfig(RootedConfig):
    source: Literal["texts", "lm1b"] = "texts"
    length: Length = 128
    eval_length: Length | None = None  # By default, `length`.
    context: Literal["line", "continuous"] = "line"
    long_texts: Literal["split", "drop"] = "split"
    held_out: Positive = 200 * 1024  # The last bytes are the test split,
    validation_bytes: Positive = 50 * 1024  # and these before them the validation split.

    def files(self, split: str) -> list[Path]:
        if self.source == "texts" or split == "all":
            return text_files(self.roots())
        pattern = _SHARDS[split]
        roots = self.roots()
        found = [f for root in roots for f in (*root.glob(pattern), *root.glob(f"*/{pattern}"))]
        if not found:
            raise UserError(
                f"{roots[0]} has no {pattern}. Unpack the One Billion Word benchmark "
                "(statmt.org/lm-benchmark) there, or set data.source=texts for plain text."
            )
        return sorted(found)

    def stamp(self, split: str) -> str:
        """Changes whenever the split's text may have, without reading it."""
        facts = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in self.files(split)]
        return digest([repr((self.source, self.held_out, self.validation_bytes, facts))])

    def lines(self, split: str) -> Iterator[str]:
        """One that lacks its line feed goes on in the next, or in the next split."""
        files = self.files(split)
        if split == "all":
            return _whole_lines(files)
        if self.source == "lm1b":
            return (line for line in _whole_lines(files) if line.strip())
        size = _utf8_size(tuple(files), self.stamp(split))
        if size < 100:
            raise UserError(f"{self.root[0]} has {size} bytes of text, too few. Check data.root.")
        test = size - min(self.held_out, size // 10)
        validation = test - min(self.validation_bytes, size // 10)
        bounds = {"train": (0, validation), "validation": (validation, test), "test": (test, size)}
        return _between(_whole_lines(files), *bounds[split])


def _between(lines: Iterator[str], start: int, end: int) -> Iterator[str]:
    """By offsets in UTF-8. A character belongs to the side that has its last byte."""
    at = 0
    for line in lines:
        content = line.encode()
        if at >= end:
            return
        if at + len(content) > start:
            edges = (content[: max(0, edge - at)] for edge in (start, end))
            first, last = (len(head.decode(errors="ignore")) for head in edges)
            yield line[first:last]
        at += len(content)
