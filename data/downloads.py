"""Downloading a data set so that a failure leaves nothing behind."""

import difflib
import tempfile
from collections.abc import Callable
from pathlib import Path

from utils.console import say
from utils.errors import UserError, first_line


def fetch_into(root: Path, title: str, download: Callable[[Path], Path], by_hand: str) -> None:
    """Let `download` fill a scratch folder, and move what it returns into `root`."""
    # A slip of the finger should not start a download of gigabytes.
    nearby = [other.name for other in root.parent.glob("*") if other.is_dir() and not root.exists()]
    if close := difflib.get_close_matches(root.name, nearby, n=1, cutoff=0.85):
        raise UserError(f"data.root {root} does not exist. Did you mean {root.parent / close[0]}?")
    parent = next(folder for folder in root.parents if folder.exists())
    with tempfile.TemporaryDirectory(dir=parent, prefix=".download-") as scratch:
        try:
            result = download(Path(scratch))
        except Exception as error:
            state = "lacks the data" if root.exists() else "does not exist"
            raise UserError(
                f"data.root {root} {state}, and {title} cannot be downloaded "
                f"({first_line(error)}). {by_hand}, or pass data.root=FOLDER if you have it."
            ) from None
        root.parent.mkdir(parents=True, exist_ok=True)
        if root.exists():
            for entry in result.iterdir():
                entry.rename(root / entry.name)
        else:
            result.rename(root)
    say(f"Downloaded {title} to {root}.")
