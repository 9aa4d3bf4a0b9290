"""Integer arrays in `.npy` and `.npz` files."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from data.examples import SPLIT_NAMES, SPLITS, Dataset, Examples, Values, digest
from data.settings import SourceConfig
from utils.config import Positive
from utils.errors import UserError, first_line
from utils.space import Kind, Space

Labelled = tuple[Values, NDArray[np.int64] | None]

_MAX_CLASSES = 100_000
_LABEL_NAMES = ("labels", "label", "y", "targets")


class ArrayExamples(Examples):
    def __init__(
        self,
        values: Values,
        labels: NDArray[np.int64] | None,
        rows: NDArray[np.int64],
        part: str = "",
    ) -> None:
        self._values, self._rows, self._part = values, rows, part
        self.labels = None if labels is None else labels[rows]

    def __len__(self) -> int:
        return len(self._rows)

    def read(self, index: int, rng: np.random.Generator | None = None) -> Values:
        example: Values = self._values[self._rows[index]]
        return example

    def name(self, index: int) -> str:
        return f"{self._part}[{self._rows[index]}]"

    def fingerprint(self) -> str:
        labels = [] if self.labels is None else [self.labels]
        return digest([digest(self._values[row] for row in self._rows), *labels])


def split_arrays(config: SourceConfig, parts: dict[str, Labelled], space: Space) -> Dataset:
    """Keep the splits that the data has, and hold the others out of its training part."""
    splits: dict[str, Examples] = {
        name: ArrayExamples(values, labels, np.arange(len(values)), name)
        for name, (values, labels) in parts.items()
    }
    values, labels = parts.get("train", (np.empty((0, *space.shape), np.uint8), None))
    missing = [name for name in SPLITS[1:] if name not in parts]
    assigned = np.array(config.hold_out([str(i) for i in range(len(values))], missing), str)
    for name in ("train", *missing):
        splits[name] = ArrayExamples(values, labels, np.flatnonzero(assigned == name), "train")
    highest = max((int(y.max()) for _, y in parts.values() if y is not None), default=-1)
    if highest >= _MAX_CLASSES:
        raise UserError(
            f"A label is {highest:,}. Number the classes from 0, below {_MAX_CLASSES:,}."
        )
    classes = [str(number) for number in range(highest + 1)]
    return Dataset(space, splits, classes)


def _named_arrays(path: Path) -> dict[str, NDArray[Any]]:
    try:
        if path.suffix.lower() == ".npy":
            return {path.stem: np.load(path, mmap_mode="r", allow_pickle=False)}
        with np.load(path, allow_pickle=False) as archive:
            return {f"{path.stem}/{name}": archive[name] for name in archive}
    except Exception as error:
        raise UserError(
            f"Cannot read {path} ({first_line(error)}). Save plain integer arrays with NumPy."
        ) from None


def _sort_by_role(arrays: dict[str, NDArray[Any]], root: Path) -> dict[str, Labelled]:
    """Words in the names, as in `x_test` or `train.npz/labels`, give each array's role."""
    roles: dict[tuple[str, bool], str] = {}
    for name in arrays:
        words = name.lower().replace("/", "_").replace("-", "_").split("_")
        split = next((SPLIT_NAMES[w] for w in reversed(words) if w in SPLIT_NAMES), "train")
        role = (split, any(word in _LABEL_NAMES for word in words[-2:]))
        if role in roles:
            raise UserError(
                f"{root} holds both {roles[role]} and {name} for the {split} split. Name one file "
                "in data.root, or name the arrays like train_images, train_labels and test_images."
            )
        roles[role] = name
    parts: dict[str, Labelled] = {}
    for split in (split for split, is_label in roles if not is_label):
        values, labels = arrays[roles[split, False]], None
        if values.dtype.kind not in "iub" or not 2 <= values.ndim <= 4 or not values.size:
            raise UserError(
                f"{roles[split, False]} in {root} is {values.dtype} of shape {values.shape}. Save "
                "integers shaped (N, length), (N, length, C), (N, H, W) or (N, H, W, C)."
            )
        if (split, True) in roles:
            labels = arrays[roles[split, True]].ravel()
            if labels.dtype.kind not in "iub" or len(labels) != len(values) or labels.min() < 0:
                raise UserError(f"{roles[split, True]} in {root} needs one class number a row.")
            labels = labels.astype(np.int64)
        parts[split] = (values.view(np.uint8) if values.dtype == bool else values, labels)
    if not parts:
        raise UserError(f"{root} holds no examples in .npy or .npz files. Check data.root.")
    return parts


class ArraysConfig(SourceConfig):
    file: str | None = None  # The one to read, if `root` is a folder of several data sets.
    kind: Literal["auto", "image", "array"] = "auto"
    levels: Annotated[Positive, Field(ge=2, le=65536)] | None = None

    def _read(self, pattern: str = "*") -> dict[str, Labelled]:
        arrays: dict[str, NDArray[Any]] = {}
        for root in self.roots():
            inside = sorted(root.glob("[!.]*.np[yz]")) if root.is_dir() else [root]
            for file in [root / self.file] if self.file and root.is_dir() else inside:
                if file.match(pattern) or self.file:
                    found = _named_arrays(file)
                    if found.keys() & arrays.keys():
                        raise UserError(f"data.root has two files like {file.name}. Join them.")
                    arrays |= found
        return _sort_by_role(arrays, self.roots()[0])

    def load(self) -> Dataset:
        parts = self._read()
        arrays = [values for values, _ in parts.values()]
        shapes = sorted({values.shape[1:] for values in arrays})
        if len(shapes) > 1:
            raise UserError(f"The splits have different shapes, {shapes}. Make them agree.")
        shape = shapes[0]
        # Three axes are ambiguous: a short last one is taken for channels.
        flat = len(shape) == 2 and (self.kind == "array" or (self.kind == "auto" and shape[1] <= 4))
        shape = shape if flat or len(shape) == 3 else (*shape, 1)
        low, high = min(int(a.min()) for a in arrays), max(int(a.max()) for a in arrays)
        levels = self.levels or (256 if 128 <= high < 256 else max(2, high + 1))
        if low < 0 or high >= min(levels, 65536):
            raise UserError(
                f"The values run from {low} to {high}, outside 0 to {min(levels, 65536) - 1}. "
                "Shift or quantise them, or raise data.levels."
            )
        is_picture = len(shape) == 3 and shape[2] <= 4 and self.kind != "array"
        kind: Kind = "image" if is_picture else "array"
        parts = {name: (v.reshape(len(v), *shape), labels) for name, (v, labels) in parts.items()}
        return split_arrays(self, parts, Space(kind, shape, levels))
