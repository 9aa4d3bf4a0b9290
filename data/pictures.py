"""Folders of pictures of any size and mode, cut into crops or resized."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field

from data.examples import SPLIT_NAMES, SPLITS, Dataset, Examples, Values, digest
from data.folders import data_files, report_files
from data.settings import SourceConfig
from utils.config import Positive
from utils.console import progress
from utils.errors import UserError
from utils.space import Space

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".pgm", ".ppm"}


@dataclass(frozen=True)
class Patch:
    """A picture, or the part of a large one that is kept in memory."""

    pixels: Values
    name: str
    label: str
    split: str | None  # If its folder names one.


class Crops(Examples):
    def __init__(self, crops: list[tuple[Patch, int, int]], size: int, classes: list[str]) -> None:
        self._crops, self._size = crops, size
        numbers = {name: number for number, name in enumerate(classes)}
        self.labels = np.array([numbers[patch.label] for patch, _, _ in crops], np.int64)

    def __len__(self) -> int:
        return len(self._crops)

    def read(self, index: int, rng: np.random.Generator | None = None) -> Values:
        (patch, top, left), size = self._crops[index], self._size
        if rng is not None:
            top, left = (int(rng.integers(max(0, n - size) + 1)) for n in patch.pixels.shape[:2])
        return patch.pixels[top : top + size, left : left + size]

    def name(self, index: int) -> str:
        return self._crops[index][0].name

    def fingerprint(self) -> str:
        return digest(self.read(index) for index in range(len(self)))


def open_upright(path: Path) -> Image.Image:
    with Image.open(path) as file:
        return ImageOps.exif_transpose(file)


def to_channels(picture: Image.Image, channels: int) -> Image.Image:
    """As 8-bit grey or RGB."""
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        picture = Image.fromarray((np.asarray(picture) >> 8).clip(0, 255).astype(np.uint8))
    elif picture.has_transparency_data:
        picture = picture.convert("RGBA")
    return picture.convert("RGB" if channels == 3 else "L")


def _folders(parent: Path) -> list[Path]:
    return [f for f in parent.glob("[!.]*") if f.is_dir() and f.name != "__MACOSX"]


def _split_folders(root: Path) -> dict[str, str]:
    """The split that each folder is named after. Beside `bus/`, a flat `train/` is a class."""
    folders = _folders(root)
    splits = {f.name: SPLIT_NAMES[f.name.lower()] for f in folders if f.name.lower() in SPLIT_NAMES}
    return {
        name: split
        for name, split in splits.items()
        if split != "train" or len(splits) == len(folders) or _folders(root / name)
    }


class PicturesConfig(SourceConfig):
    size: Annotated[Positive, Field(le=1024)] = 32
    fit: Literal["crop", "resize"] = "resize"
    colour: bool = True
    memory_mb: Positive = 1024  # Beyond this, only evenly spread parts of each picture are kept.
    group: re.Pattern[str] | None = None  # Names with the same match stay in one split.

    def _patches(self, picture: Image.Image, quota: int) -> list[Values]:
        if self.fit == "resize":
            picture = ImageOps.fit(picture, (self.size, self.size), Image.Resampling.LANCZOS)
        pixels = np.asarray(picture).reshape(picture.height, picture.width, -1)
        side = 2 * self.size
        if pixels.nbytes <= quota or min(picture.size) < side:
            return [pixels]
        corners = _grid(pixels, side)
        kept = max(1, quota // (side * side * pixels.shape[2]))
        chosen = {corners[(2 * i + 1) * len(corners) // (2 * kept)] for i in range(kept)}
        return [pixels[y : y + side, x : x + side].copy() for y, x in sorted(chosen)]

    def _read(self) -> list[Patch]:
        layouts = {root: _split_folders(root) for root in self.roots()}
        files = [
            (file, file.relative_to(root if root.is_dir() else root.parent), splits)
            for root, splits in layouts.items()
            for file in data_files(root)
            if file.suffix.lower() in SUFFIXES
        ]
        patches = []
        skipped: dict[str, list[str]] = defaultdict(list)
        converted: dict[str, list[str]] = defaultdict(list)
        with progress(len(files), "reading", "picture") as bar:
            for file, relative, splits in files:
                name = relative.as_posix()
                bar.update()
                try:
                    original = open_upright(file)
                    picture = to_channels(original, 3 if self.colour else 1)
                except Exception:  # Pillow's decoders raise all kinds.
                    skipped["unreadable"].append(name)
                    continue
                if original.mode != picture.mode:
                    converted[f"mode {original.mode} to {picture.mode}"].append(name)
                if self.fit == "resize" and picture.size != (self.size, self.size):
                    converted[f"resized to {self.size}x{self.size}"].append(name)
                folders = list(relative.parts[:-1])
                split = splits[folders.pop(0)] if folders and folders[0] in splits else None
                kept = self._patches(picture, (self.memory_mb << 20) // len(files))
                patches += [Patch(pixels, name, "".join(folders[:1]), split) for pixels in kept]
        report_files("Skipped", skipped)
        report_files("Converted", converted)
        if not patches:
            raise UserError(f"{self.root[0]} holds no readable pictures. Check data.root.")
        return patches

    def _class_folders(self) -> set[str]:
        """Including those without pictures, so that class numbers do not depend on that."""
        names = set()
        for root in self.roots():
            splits = _split_folders(root)
            names |= {folder.name for folder in _folders(root)} - splits.keys()
            names |= {folder.name for split in splits for folder in _folders(root / split)}
        return names

    def _group_of(self, name: str) -> str:
        match = self.group.search(name) if self.group else None
        return match[0] if match else name

    def load(self) -> Dataset:
        crops: dict[str, list[tuple[Patch, int, int]]] = {split: [] for split in SPLITS}
        rest: list[tuple[Patch, int, int]] = []
        for patch in self._read():
            cut = [(patch, y, x) for y, x in _grid(patch.pixels, self.size)]
            (crops[str(patch.split)] if patch.split in SPLITS[1:] else rest).extend(cut)
        groups = [self._group_of(patch.name) for patch, _, _ in rest]
        if len(set(groups)) < 3:  # Too few pictures to spare whole ones.
            groups = [str(number) for number in range(len(rest))]
        splits = self.hold_out(groups, [split for split in SPLITS if not crops[split]])
        for crop, split in zip(rest, splits, strict=True):
            crops[split].append(crop)
        labels = {patch.label for split in crops.values() for patch, _, _ in split}
        classes = sorted(labels | self._class_folders())
        space = Space("image", (self.size, self.size, 3 if self.colour else 1), 256)
        return Dataset(space, {s: Crops(crops[s], self.size, classes) for s in SPLITS}, classes)


def _grid(pixels: Values, side: int) -> list[tuple[int, int]]:
    rows, columns = (range(0, max(0, n - side) + 1, side) for n in pixels.shape[:2])
    return [(y, x) for y in rows for x in columns]
