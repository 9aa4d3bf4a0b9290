"""A tokenised split on disk, and the rows that a language model reads from it."""

import hashlib
import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.tokenizer import EOS, Tokenizer
from utils.console import progress
from utils.files import atomic_write, write_text
from utils.jit import compiled

Tokens = NDArray[np.integer[Any]]
Row = dict[str, NDArray[np.int64]]


class TokenFile:
    """Raw little-endian tokens, mapped into memory. A JSON file beside them describes them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.facts: dict[str, Any] = json.loads(path.with_suffix(".json").read_bytes())

    @classmethod
    def ensure(cls, path: Path, lines: Iterable[str], tokenizer: Tokenizer) -> "TokenFile":
        """Reads `lines` only if the file is absent or cut short."""
        try:
            if path.stat().st_size == (found := cls(path)).facts["bytes"]:
                return found
        except (FileNotFoundError, ValueError, KeyError):
            pass
        dtype, hasher = "<u2" if tokenizer.size <= 1 << 16 else "<u4", hashlib.sha256()
        with atomic_write(path) as file, progress(None, "tokenising", "B") as bar:
            for line in lines:
                content = np.array(tokenizer.encode(line), dtype).tobytes()
                file.write(content)
                hasher.update(content)
                bar.update(len(line))
            facts = {"dtype": dtype, "bytes": file.tell(), "fingerprint": hasher.hexdigest()[:16]}
        write_text(path.with_suffix(".json"), json.dumps(facts))
        return cls(path)

    @cached_property
    def tokens(self) -> Tokens:
        if not self.facts["bytes"]:  # An empty file cannot be mapped.
            return np.empty(0, self.facts["dtype"])
        return np.asarray(np.memmap(self.path, self.facts["dtype"], "r"))

    def __getstate__(self) -> dict[str, Any]:
        """A loader worker maps the file for itself."""
        return {"path": self.path, "facts": self.facts}


@compiled
def find_rows(tokens: Tokens, length: int, pack: bool, drop_long: bool) -> NDArray[np.int64]:
    """Each row's (start, end). With `pack`, texts join a row until the next does not fit."""
    edges = [0, 0]
    start = 0
    for end in range(1, len(tokens) + 1):
        if tokens[end - 1] != EOS and end < len(tokens):
            continue
        if pack and edges[-1] == start and end - edges[-2] <= length:
            edges[-1] = end
        elif end - start <= length or not drop_long:
            for part in range(start, end, length):
                edges.append(part)
                edges.append(min(part + length, end))
        start = end
    return np.array(edges[0 if edges[1] else 2 :], np.int64).reshape(-1, 2)


def _padded(values: Tokens, length: int) -> NDArray[np.int64]:
    row = np.zeros(length, np.int64)
    row[: len(values)] = values
    return row


def packed_row(tokens: Tokens, length: int) -> Row:
    """Texts that see nothing of each other: each starts at position 0, with the input 0."""
    earlier = np.concatenate([[EOS], tokens[:-1]])
    starts = earlier == EOS
    segments = starts.cumsum()
    parts = {
        "inputs": np.where(starts, 0, earlier),
        "targets": tokens,
        "segments": segments,
        "positions": np.arange(len(tokens)) - np.flatnonzero(starts)[segments - 1],
    }
    return {name: _padded(values, length) for name, values in parts.items()}


def window_row(tokens: Tokens, length: int, context: int = 0) -> Row:
    """Running text, whose first `context` tokens are read but not scored."""
    targets = _padded(tokens, length)
    inputs = np.concatenate([[0], targets[:-1]])
    targets[:context] = 0
    return {"inputs": inputs, "targets": targets}


class Rows:
    """A split as rows of one length, for training or for evaluation."""

    def __init__(
        self, file: TokenFile, length: int, *, continuous: bool, training: bool, drop_long: bool
    ) -> None:
        self._file, self._length, count = file, length, len(file.tokens)
        self._bounds = None if continuous else find_rows(file.tokens, length, training, drop_long)
        # In evaluation each window scores its second half, so that every token has context.
        self._stride = length if training else length // 2
        self._count = -(-count // self._stride) if self._bounds is None else len(self._bounds)

    def __len__(self) -> int:
        return self._count

    def read(self, index: int, rng: np.random.Generator | None = None) -> Row:
        """With `rng`, a window of running text may start anywhere near its place."""
        tokens, length = self._file.tokens, self._length
        if self._bounds is not None:
            return packed_row(tokens[slice(*self._bounds[index])], length)
        scored = index * self._stride
        if rng is not None:
            start = max(0, min(scored + int(rng.integers(-length, length)), len(tokens) - length))
            return window_row(tokens[start : start + length], length)
        start = max(0, scored + self._stride - length)
        return window_row(tokens[start : scored + self._stride], length, scored - start)
