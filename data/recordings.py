"""Folders of sound files, read from disk a window at a time."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import soundfile
from pydantic import Field

from data.examples import SPLIT_NAMES, SPLITS, Dataset, Examples, Values, digest
from data.folders import data_files, report_files
from data.settings import SourceConfig
from utils.config import Positive
from utils.errors import UserError, first_line
from utils.formats.text import read_text
from utils.space import Space

SUFFIXES = {".wav", ".flac", ".aif", ".aiff", ".ogg", ".mp3", ".w64", ".rf64", ".caf"}
_LISTS = {"validation_list.txt": "validation", "testing_list.txt": "test"}
_SPOKEN_DIGIT = re.compile(r"(\d)_[a-z]+_(\d+)\.wav")


@dataclass(frozen=True)
class Recording:
    path: Path
    name: str  # Relative to its root.
    frames: int  # After resampling.
    rate: int  # Before.
    label: str
    split: str | None  # The official one, if there is one.


class Windows(Examples):
    def __init__(
        self, windows: list[tuple[Recording, int]], config: "RecordingsConfig", classes: list[str]
    ) -> None:
        self._windows, self._config = windows, config
        numbers = {name: number for number, name in enumerate(classes)}
        self.labels = np.array([numbers[recording.label] for recording, _ in windows], np.int64)

    def __len__(self) -> int:
        return len(self._windows)

    def read(self, index: int, rng: np.random.Generator | None = None) -> Values:
        config = self._config
        recording, start = self._windows[index]
        if rng is not None and recording.frames > config.length:
            start += int(rng.integers(-config.length // 2, config.length // 2))
            start = min(max(start, 0), recording.frames - config.length)
        sound = _read_window(recording, start, config.length, config.sample_rate)
        if sound.shape[1] > config.channels:
            sound = sound.mean(axis=1, keepdims=True) if config.channels == 1 else sound[:, :2]
        samples = np.clip(np.rint(np.nan_to_num(sound) * 32768), -32768, 32767).astype(np.int32)
        if config.divide_common_factor:
            samples //= max(1, int(np.gcd.reduce(samples, axis=None)))
        result: Values = samples + 32768
        return result

    def fingerprint(self) -> str:
        """Every name and length, and the sound of a few windows: reading all would be slow."""
        chosen, config = self._windows[:: max(1, len(self) // 64)], self._config
        # At each file's own rate, since resampling rounds differently on another CPU.
        heard = [
            _read_window(r, start * r.rate // (config.sample_rate or r.rate), config.length, None)
            for r, start in chosen
        ]
        return digest([*(f"{r.name}:{r.frames}:{start}" for r, start in self._windows), *heard])


def _read_window(recording: Recording, start: int, length: int, rate: int | None) -> np.ndarray:
    ratio = recording.rate / (rate or recording.rate)
    try:
        sound: np.ndarray = soundfile.read(
            recording.path, math.ceil(length * ratio), int(start * ratio), always_2d=True
        )[0]
    except soundfile.SoundFileError as error:
        raise UserError(
            f"Cannot read {recording.path} ({first_line(error)}). "
            "Restore it, or remove it and resume with --allow-changes."
        ) from None
    if rate and rate != recording.rate:
        import torch
        from torchaudio.functional import resample

        sound = resample(torch.from_numpy(sound.T).float(), recording.rate, rate).numpy().T
    return sound[:length]


class RecordingsConfig(SourceConfig):
    length: Annotated[Positive, Field(le=1 << 22)] = 16000
    sample_rate: Positive | None = 16000  # None leaves each recording at its own rate.
    channels: Annotated[Positive, Field(le=2)] = 1
    label_by: Literal["folder", "root"] = "folder"
    divide_common_factor: bool = False  # As the file compressor does.

    def files(self, root: Path) -> list[Path]:
        files = data_files(root)
        return [file for file in files if file.suffix.lower() in SUFFIXES]

    def _scan(self, root: Path) -> list[Recording]:
        listed = {
            line.strip().replace("\\", "/"): split
            for name, split in _LISTS.items()
            if (root / name).is_file()
            for line in read_text(root / name).splitlines()
        }
        recordings = []
        skipped: dict[str, list[str]] = defaultdict(list)
        converted: dict[str, list[str]] = defaultdict(list)
        for path in self.files(root):
            name = path.relative_to(root).as_posix() if root.is_dir() else path.name
            try:
                info = soundfile.info(path)
                if info.format != "WAV":  # A compressed file that is cut short fails only here.
                    soundfile.read(path, start=max(0, info.frames - 1))
            except (soundfile.SoundFileError, UnicodeError):
                skipped["unreadable"].append(name)
                continue
            rate = self.sample_rate or info.samplerate
            frames = info.frames * rate // info.samplerate
            if not frames:
                skipped["no samples"].append(name)
                continue
            for differs, change in (
                (rate != info.samplerate, f"{info.samplerate} Hz to {rate} Hz"),
                (info.channels > self.channels, f"{info.channels} channels to {self.channels}"),
                (info.subtype != "PCM_16", f"{info.subtype} to 16 bits"),
            ):
                if differs:
                    converted[change].append(name)
            label, split = _label_and_split(name, listed)
            label = str(root) if self.label_by == "root" else label
            recordings.append(Recording(path, name, frames, info.samplerate, label, split))
        report_files("Skipped", skipped)
        report_files("Converting", converted)
        if not recordings:
            raise UserError(f"{root} holds no readable recordings. Check data.root.")
        return recordings

    def load(self) -> Dataset:
        windows: dict[str, list[tuple[Recording, int]]] = {split: [] for split in SPLITS}
        for root in self.roots():
            recordings = self._scan(root)
            official = {recording.split for recording in recordings}
            rest: list[tuple[Recording, int]] = []
            for recording in recordings:
                for start in range(0, recording.frames, self.length):
                    held = recording.split in SPLITS[1:]
                    (windows[str(recording.split)] if held else rest).append((recording, start))
            # Whole recordings are held out, unless there are too few to spare any.
            few = len({recording.name for recording, _ in rest}) < 3
            groups = [f"{r.name}:{start}" if few else r.name for r, start in rest]
            splits = self.hold_out(groups, [s for s in SPLITS if s not in official])
            for window, split in zip(rest, splits, strict=True):
                windows[split].append(window)
        every = [recording for split in windows.values() for recording, _ in split]
        classes = list(dict.fromkeys(recording.label for recording in every))
        rate = self.sample_rate or every[0].rate
        space = Space("audio", (self.length, self.channels), 65536, rate)
        return Dataset(space, {s: Windows(windows[s], self, classes) for s in SPLITS}, classes)


def _label_and_split(name: str, listed: dict[str, str]) -> tuple[str, str | None]:
    """Recognise Speech Commands' lists, folders named after splits, and spoken-digit names."""
    *folders, file = name.split("/")
    split = listed.get(name, "train") if listed else None
    if folders and folders[0].lower() in SPLIT_NAMES:
        split = SPLIT_NAMES[folders.pop(0).lower()]
    if digit := _SPOKEN_DIGIT.fullmatch(file):
        return digit[1], split or ("test" if int(digit[2]) < 5 else "train")
    return folders[0] if folders else "", split
