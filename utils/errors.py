"""The failures that the scripts report in one line, each with its exit status."""

import difflib
from collections.abc import Sequence


class ArdmError(Exception):
    """A failure whose message tells the user all there is to know."""

    status = 1


class UserError(ArdmError):
    """A mistake in a command, a config or an input. The message gives cause and remedy."""

    status = 2


class DamageError(ArdmError):
    """Stored data is damaged, or a check failed."""

    status = 1


def first_line(error: BaseException) -> str:
    """Shorten a library's exception so that it fits into one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__


def explain(error: OSError) -> str:
    """Describe an operating-system error without its number."""
    cause = error.strerror or first_line(error)
    return f"{error.filename}: {cause}" if error.filename else cause


def suggestion(word: str, known: Sequence[str], prefix: str = "") -> str:
    close = difflib.get_close_matches(word, known, n=1, cutoff=0.5)
    return f"Did you mean {prefix}{close[0]}?" if close else f"Choose from {', '.join(known)}."
