"""Checkpoints and their series. Reading one cannot run code."""

import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from utils.console import warn
from utils.errors import DamageError, UserError, first_line
from utils.files import atomic_write

VERSION = 1
Checkpoint = dict[str, Any]
_REQUIRED = {
    *("step", "config", "data", "model", "average", "optimizer", "variances", "task"),
    *("history", "window", "since_evaluation", "progress"),
}


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file:
            # torch.load ignores the archive's checksums, and would accept altered weights.
            if damaged := zipfile.ZipFile(file).testzip():
                raise ValueError(f"{damaged} fails its checksum")
            file.seek(0)
            checkpoint: Checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        version = int(checkpoint["version"])
        if version <= VERSION and not checkpoint.keys() >= _REQUIRED:
            raise ValueError("parts are missing")
    except FileNotFoundError:
        raise
    except pickle.UnpicklingError:
        raise DamageError(f"{path} is unreadable (it holds more than tensors and data)") from None
    except Exception as error:
        raise DamageError(f"{path} is unreadable ({first_line(error)})") from None
    if version > VERSION:
        raise UserError(f"{path} has format version {version}. Upgrade ardm to read it.")
    return checkpoint


class Series:
    """A folder of `step-00000123.pt` files, such as `latest` or `best`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:08d}.pt"

    def steps(self) -> list[int]:
        matches = (re.fullmatch(r"step-(\d{8,})\.pt", f.name) for f in self.folder.glob("*.pt"))
        return sorted(int(match[1]) for match in matches if match)

    def save(self, checkpoint: Checkpoint, keep: int) -> None:
        """Write the checkpoint, and only then drop all but `keep - 1` of the others."""
        path = self.path(checkpoint["step"])
        with atomic_write(path) as file:
            try:
                torch.save({"version": VERSION, **checkpoint}, file)
            except RuntimeError as error:  # This is how torch reports a full disk.
                cause = error.__context__
                raise (cause if isinstance(cause, OSError) else error) from None
        others = [step for step in reversed(self.steps()) if step != checkpoint["step"]]
        for step in others[keep - 1 :]:
            self.path(step).unlink(missing_ok=True)

    def newest(self) -> Checkpoint | None:
        """The newest readable checkpoint; None only if the series is empty."""
        damaged: set[int] = set()
        while steps := set(self.steps()) - damaged:  # Listed afresh: a live run prunes.
            try:
                return read_checkpoint(self.path(max(steps)))
            except (DamageError, FileNotFoundError) as error:
                if isinstance(error, DamageError):
                    warn(f"{error}; skipping it.")
                damaged.add(max(steps))
        if damaged:
            raise DamageError(
                f"Every checkpoint in {self.folder} is unreadable, and nothing was changed. "
                "Restore one from a backup, or start again in another --workdir."
            )
        return None

    def set_aside_after(self, step: int) -> None:
        """Rename unreadable later files, so that they never count as the newest again."""
        for later in self.steps():
            if later > step:
                self.path(later).replace(self.path(later).with_suffix(".damaged"))
