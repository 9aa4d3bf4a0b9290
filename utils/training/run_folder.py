"""The layout of a run folder, its lock, and its record of how it was made."""

import errno
import json
import os
import platform
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from utils.config import Section, to_yaml
from utils.console import say, warn
from utils.errors import DamageError, UserError, suggestion
from utils.files import remove_partials, write_text

if TYPE_CHECKING:
    from utils.training.checkpoints import Series

VERSION = 1
LOCK = "train.lock"
RUNS = Path("runs")
_PACKAGES = ("ardm", "torch", "torchaudio", "numpy", "numba")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.record = path / "run.json"
        self.export = path / "weights"
        self.logs = path / "logs"
        self.diagnostics = path / "diagnostics"
        self.codec = path / "codec"
        self._lock: BinaryIO | None = None

    def _series(self, name: str) -> "Series":
        from utils.training.checkpoints import Series  # Not above: decoding needs no torch.

        return Series(self.path / "checkpoints" / name)

    @cached_property
    def latest(self) -> "Series":
        return self._series("latest")

    @cached_property
    def best(self) -> "Series":
        return self._series("best")

    @classmethod
    def find(cls, workdir: str | Path | None, patience: float = 0) -> "RunFolder":
        """An existing run: the one named, or else the newest under `runs/`."""
        if not workdir:
            runs = [cls(record.parent) for record in RUNS.glob("*/run.json")]
            if not runs:
                raise UserError(f"There is no run under {RUNS}/. Train one, or pass --workdir DIR.")
            newest = max(runs, key=cls._changed_at)
            say(f"Using the newest run, {newest.path}.")
            return newest
        folder = cls(Path(workdir).expanduser())
        if patience and not folder.record.is_file():
            say(f"Waiting up to {patience:g} s for training to create {folder.path}.")
            deadline = time.monotonic() + patience
            while not folder.record.is_file() and time.monotonic() < deadline:
                time.sleep(0.1)
        if not folder.record.is_file():
            parent = folder.path.parent
            others = sorted(record.parent.name for record in parent.glob("*/run.json"))
            hint = suggestion(folder.path.name, others, f"{parent}{os.sep}") if others else ""
            remedy = hint or "Pass the folder that training wrote."
            raise UserError(f"{folder.path} is not a run folder. {remedy}")
        return folder

    def kept(self) -> dict[int, Path]:
        """Every checkpoint's file, by its step."""
        return {s: series.path(s) for series in (self.best, self.latest) for s in series.steps()}

    def samples(self, step: int) -> Path:
        return self.path / "samples" / f"step-{step:08d}"

    def _changed_at(self) -> float:
        return max(p.stat().st_mtime for p in (self.record, *self.path.glob("checkpoints/*")))

    def has_trained(self) -> bool:
        kept = (self.logs / "measurements.csv", self.export.with_suffix(".safetensors"))
        return bool(self.best.steps()) or any(p.exists() for p in kept)

    def has_started(self) -> bool:
        """Whether a checkpoint holds an update, which then depends on the folder's other files."""
        return any(self.latest.steps()) or any(self.best.steps())

    def acquire(self) -> None:
        """Become the folder's only trainer. The lock dies with the process."""
        if self._lock:
            return
        if self.config.exists() and not self.record.exists():
            raise UserError(
                f"{self.path} has a config.yaml but is not a run folder. Choose another --workdir."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        lock = (self.path / LOCK).open("ab")
        try:
            _lock(lock)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                lock.close()
                raise UserError(
                    f"Another training job is running in {self.path}. "
                    "Stop it first, or choose another --workdir."
                ) from None
            warn(f"{self.path} cannot be locked ({error.strerror}): start no second trainer on it.")
        self._lock = lock
        remove_partials(self.path)

    def release(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None

    def record_launch(self, config: Section, step: int, processes: int) -> None:
        launches = []
        if self.record.exists():
            try:
                launches = list(json.loads(self.record.read_bytes())["launches"])
            except (ValueError, KeyError, TypeError):
                raise DamageError(f"{self.record} is damaged. Restore it from a backup.") from None
        launches.append(
            {
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                "step": step,
                "processes": processes,
                "arguments": sys.argv[1:],
                "commit": _commit(),
                "versions": _versions(),
            }
        )
        write_text(self.record, json.dumps({"version": VERSION, "launches": launches}, indent=1))
        write_text(self.config, to_yaml(config))


def _lock(file: BinaryIO) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        # Not flock: forked loader workers would inherit it and hold it after a SIGKILL.
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "platform": platform.platform()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.check_output(
            command, cwd=checkout, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
