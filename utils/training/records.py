"""The append-only files under `logs/`: CSV tables, a JSON list and the nested-array log."""

import base64
import csv
import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from utils.errors import DamageError
from utils.files import write_bytes, write_text
from utils.formats.text import read_text

STEP = "global_step"


def _whole_lines(path: Path) -> list[bytes]:
    """The file's lines, less a last one that a kill cut short."""
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    return lines if lines and lines[-1].endswith(b"\n") else lines[:-1]


def spreadsheet_cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    dangerous = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if dangerous else value


class Table:
    """A CSV file with a row per report. A new name adds a column, empty in earlier rows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._columns = self._read()[0]

    def _read(self) -> tuple[list[str], list[dict[str, str]]]:
        text = read_text(self.path) if self.path.exists() else ""
        reader = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))
        rows = [row for row in reader if any(row.values())]
        if not all(str(row.get(STEP)).isdecimal() and None not in row for row in rows):
            raise DamageError(f"{self.path} was edited or damaged. Restore it, or move it away.")
        return list(reader.fieldnames or []), rows

    def rows(self) -> list[dict[str, str]]:
        return self._read()[1]

    def _format(self, rows: Iterable[Mapping[str, object]], header: bool) -> str:
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns, lineterminator="\n")
        if header:
            writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()

    def append(self, row: Mapping[str, object]) -> None:
        if STEP not in row:
            raise ValueError(f"A row of {self.path.name} needs {STEP}.")
        row = {str(spreadsheet_cell(name)): spreadsheet_cell(value) for name, value in row.items()}
        if new := sorted(row.keys() - set(self._columns)):
            self._columns += new
            write_text(self.path, self._format([*self.rows(), row], header=True))
        else:
            with self.path.open("a", encoding="utf-8", newline="") as file:
                file.write(self._format([row], header=False))

    def discard_after(self, step: int) -> None:
        if self._columns:
            kept = [row for row in self.rows() if int(row[STEP]) <= step]
            write_text(self.path, self._format(kept, header=True))


class ArrayLog:
    """A list of nested dictionaries of arrays and numbers, one line of JSON each."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, record: Mapping[str, Any]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8", newline="") as file:
            file.write(_line(record))

    def replace(self, records: Iterable[Mapping[str, Any]]) -> None:
        write_text(self.path, "".join(map(_line, records)))

    def read(self) -> list[dict[str, Any]]:
        try:
            return [json.loads(line, object_hook=_unpack_array) for line in _whole_lines(self.path)]
        except ValueError:
            raise DamageError(f"{self.path} is damaged. Restore it, or move it away.") from None

    def discard_after(self, step: int) -> None:
        if self.path.exists():
            pairs = zip(_whole_lines(self.path), self.read(), strict=True)
            kept = (line for line, record in pairs if record.get("step", 0) <= step)
            write_bytes(self.path, b"".join(kept))


def _line(record: Mapping[str, Any]) -> str:
    return json.dumps(record, default=_pack_array) + "\n"


def _pack_array(value: Any) -> dict[str, str]:
    buffer = io.BytesIO()
    np.save(buffer, np.asarray(value), allow_pickle=False)
    return {"npy": base64.b64encode(buffer.getvalue()).decode()}


def _unpack_array(value: dict[str, Any]) -> Any:
    if value.keys() != {"npy"}:
        return value
    return np.load(io.BytesIO(base64.b64decode(value["npy"])), allow_pickle=False)
