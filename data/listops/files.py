"""Long Range Arena's TSV files, and the pickles that Nystromformer's code reads."""

import csv
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from data.listops.expressions import CLOSE, MIN, SYMBOLS, Expression
from utils.console import progress
from utils.errors import UserError, first_line
from utils.files import atomic_write
from utils.formats.text import read_lines

TSV_NAMES = {"train": "basic_train.tsv", "validation": "basic_val.tsv", "test": "basic_test.tsv"}
PICKLE_NAMES = {
    split: f"listops.{name}.pickle"
    for split, name in zip(TSV_NAMES, ("train", "dev", "test"), strict=True)
}
_EXPORTED_TOKENS, _EXPORTED_LENGTH = 2000, 2048
_NUMBERS = {symbol: number for number, symbol in enumerate(SYMBOLS) if symbol}


def to_source(tokens: bytes) -> str:
    """With a pair of parentheses closed after each argument and after each `]`."""
    words: list[str] = []
    open_nodes: list[int] = []  # Where each one's operator stands in `words`.
    for token in tokens:
        if MIN <= token < CLOSE:
            open_nodes.append(len(words))
            words.append(f"( {SYMBOLS[token]}")
            continue
        words.append("] )" if token == CLOSE else SYMBOLS[token])
        if token == CLOSE:
            open_nodes.pop()
        if open_nodes:
            words[open_nodes[-1]] = f"( {words[open_nodes[-1]]}"
            words.append(")")
    return " ".join(words)


def parse(source: str, target: str) -> Expression:
    """Raises ValueError, which says what is wrong."""
    words = source.upper().replace("(", " ").replace(")", " ").split()
    try:
        tokens = bytes(map(_NUMBERS.__getitem__, words))
    except KeyError as error:
        raise ValueError(f"{error.args[0]!r:.30} is not a ListOps symbol") from None
    numbers = np.frombuffer(tokens, np.uint8)
    depth = np.cumsum((numbers >= MIN) - 2 * (numbers == CLOSE))
    if not tokens or depth[-1] or not (depth[:-1] > 0).all():
        raise ValueError("the Source is not one whole expression")
    if (label := target.strip().removesuffix(".0")) not in SYMBOLS[1:MIN]:
        raise ValueError(f"the Target {target!r:.30} is not a digit")
    return Expression(tokens, int(label))


def read_tsv(path: Path) -> Iterator[Expression]:
    if not path.is_file():
        raise UserError(f"There is no {path}. Make it with: python -m data.listops generate FOLDER")
    reader = csv.reader(read_lines(path), delimiter="\t")
    rows = (row for row in reader if "".join(row).strip())
    try:
        header = [name.strip().lower() for name in next(rows, [])]
        if not {"source", "target"} <= set(header):
            raise ValueError("the header must name Source and Target, with a tab between them")
        source, target = header.index("source"), header.index("target")
        for row in rows:
            if len(row) <= max(source, target):
                raise ValueError("a column is missing. Separate columns with tabs")
            if [cell.strip().lower() for cell in row] != header:  # Files may have been joined.
                yield parse(row[source], row[target])
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path}, line {max(1, reader.line_num)}: {first_line(error)}.") from None


def write_tsv(path: Path, expressions: Sequence[Expression]) -> None:
    with atomic_write(path) as file, progress(len(expressions), path.name, "example") as bar:
        file.write(b"Source\tTarget\n")
        for tokens, label in expressions:
            file.write(f"{to_source(tokens)}\t{label}\n".encode())
            bar.update()


def export(path: Path, expressions: Sequence[Expression]) -> None:
    examples = []
    with progress(len(expressions), path.name, "example") as bar:
        for start in range(0, len(expressions), 100):
            for tokens, label in expressions[start : start + 100]:
                kept = np.frombuffer(tokens[:_EXPORTED_TOKENS].ljust(_EXPORTED_LENGTH, b"\0"), "u1")
                examples.append({"input_ids_0": kept.astype(np.int32), "label": np.int32(label)})
            bar.update(len(examples) - start)
    with atomic_write(path) as file:
        pickle.dump(examples, file, protocol=4)
