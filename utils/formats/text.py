"""Text files as editors and spreadsheets save them."""

import codecs
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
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


def _decoded(path: Path, encoding: str, errors: str = "strict") -> Iterator[str]:
    with path.open("rb") as file:
        yield from codecs.iterdecode(iter(partial(file.read, _CHUNK), b""), encoding, errors)


def _refuse_damaged_utf8(path: Path) -> None:
    """Read as Windows-1252 for the sake of one bad byte, all its other accents would be garbled."""
    good = bad = lines = first_bad = 0
    for text in _decoded(path, "utf-8", "replace"):
        if not bad and "\ufffd" in text:
            first_bad = lines + text.partition("\ufffd")[0].count("\n") + 1
        unreadable = text.count("\ufffd")
        good += len(text) - len(text.encode("ascii", "ignore")) - unreadable
        bad, lines = bad + unreadable, lines + text.count("\n")
    if good > bad:
        raise UserError(
            f"{path} is UTF-8, except in line {first_bad:,}. Repair that, or drop the bad bytes "
            "with: iconv -c -f utf-8 -t utf-8"
        )


def _encoding(path: Path) -> str:
    """The first that decodes the whole file."""
    with path.open("rb") as file:
        candidates = _candidates(file.read(_CHUNK))
    for encoding in candidates:
        if encoding == "cp1252":
            _refuse_damaged_utf8(path)
        with suppress(UnicodeError):
            deque(_decoded(path, encoding), maxlen=0)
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
