"""Finding the files of a data set, and saying what became of them."""

import os
from pathlib import Path

from utils.console import counted, say
from utils.training.run_folder import LOCK


def report_files(action: str, reasons: dict[str, list[str]]) -> None:
    """Say which files were converted or skipped, in one line per reason."""
    for reason, names in reasons.items():
        shown = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        say(f"{action} {counted(len(names), 'file')} ({reason}): {shown}")


def _visible_files(root: Path) -> list[Path]:
    """Every file below `root` in sorted order, less hidden ones such as `._x.png`."""
    found: list[Path] = []
    visited: set[Path] = set()
    for name, folders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if folder.resolve() in visited:  # A link has led back to a folder already read.
            folders.clear()
            continue
        visited.add(folder.resolve())
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "__MACOSX")
        found += [folder / file for file in files if not file.startswith(".")]
    return sorted(found, key=lambda file: file.parts)


def data_files(root: Path) -> list[Path]:
    """The file itself, or those in a folder. The samples of a run in there are not data."""
    files = _visible_files(root) if root.is_dir() else [root]
    runs = {file.parent for file in files if file.name == LOCK} - {root}
    return [file for file in files if runs.isdisjoint(file.parents)] if runs else files
