"""Text files as editors and spreadsheets save them."""

import codecs
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from utils.errors import UserError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CHUNK = 1 << 20


def _candidates(head: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return (encoding,)
    # UTF-16 without a mark: mostly-Latin text has a zero in each pair. A stray NUL is not that.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 50:
        return ("utf-16-le" if odd > even else "utf-16-be",)
    return ("utf-8-sig", "cp1252")


def _encoding(path: Path) -> str:
    """The first that decodes the whole file."""
    with path.open("rb") as file:
        for encoding in _candidates(file.read(_CHUNK)):
            file.seek(0)
            try:
                for _ in codecs.iterdecode(iter(partial(file.read, _CHUNK), b""), encoding):
                    pass
            except UnicodeError:
                continue
            return encoding
    raise UserError(f"{path} is not text in a known encoding. Save it as UTF-8.")


def read_lines(path: Path, longest: int = _CHUNK) -> Iterator[str]:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with every line ending as a line feed.

    A line of over `longest` characters comes in parts, so memory is bounded.
    """
    with path.open(encoding=_encoding(path)) as file:
        while line := file.readline(longest):
            if line := line.removesuffix("\x1a") if len(line) < longest else line:
                yield line


def read_text(path: Path) -> str:
    return "".join(read_lines(path))
