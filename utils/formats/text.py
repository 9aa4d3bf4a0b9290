"""Text files as editors and spreadsheets save them."""

import codecs
from pathlib import Path

from utils.errors import UserError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _encodings(content: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return (encoding,)
    if b"\0" in content:  # UTF-16 without a mark: mostly-Latin text has a zero in each pair.
        return ("utf-16-le" if content[1::2].count(0) > content[::2].count(0) else "utf-16-be",)
    return ("utf-8-sig", "cp1252")


def read_text(path: Path) -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252, with every line ending as a line feed."""
    content = path.read_bytes()
    for encoding in _encodings(content):
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    raise UserError(f"{path} is not text in a known encoding. Save it as UTF-8.")
