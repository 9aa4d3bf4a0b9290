"""Messages and progress on standard error, results on standard output."""

import json
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from tqdm import tqdm


def printable(text: str) -> str:
    """Escape control characters, so that a file name cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    if sys.stderr.isatty():
        tqdm.write(printable(message), file=sys.stderr)
    else:
        print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


class _Lines:
    """Turns a bar's redraws into lines of a log file."""

    def write(self, text: str) -> None:
        if text.strip():
            say(text.strip())

    def flush(self) -> None:
        pass


def progress(
    total: int | None, description: str, unit: str, *, initial: int = 0, show: bool = True
) -> "tqdm[Any]":
    """A bar with the time left. Redirected to a file, it becomes a line now and then."""
    terminal = sys.stderr.isatty()
    return tqdm(
        total=total,
        initial=initial,
        desc=description,
        unit=unit,
        unit_scale=unit == "B",
        disable=not show,
        file=sys.stderr if terminal else _Lines(),
        dynamic_ncols=terminal,
        ncols=None if terminal else 0,
        mininterval=0.2 if terminal else 20,
        maxinterval=60,
        delay=0.5 if terminal else 5,
        smoothing=0.05,
        leave=False,
    )


def watched(items: range, description: str, unit: str) -> Iterator[int]:
    with progress(len(items), description, unit) as bar:
        for item in items:
            yield item
            bar.update()


def print_json(result: Mapping[str, Any]) -> None:
    """Print one strict JSON object: a figure that is not finite becomes null."""

    def strict(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: strict(item) for key, item in value.items()}
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(result)), flush=True)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def counted(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"
