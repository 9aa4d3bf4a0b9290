"""MNIST and CIFAR-10: as `.npz` files if `data.root` has them, and else through torchvision."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from data.arrays import ArraysConfig, Labelled
from data.downloads import fetch_into
from utils.errors import UserError, first_line


class _OfficialConfig(ArraysConfig):
    download: bool = False
    title: ClassVar[str]  # torchvision's class.
    converted: ClassVar[str]  # The pattern of the `.npz` files.
    unpacked: ClassVar[str]  # Where torchvision keeps the official files.
    origin: ClassVar[str]

    def _official(self, root: Path, train: bool, download: bool = False) -> Any:
        from torchvision import datasets

        return getattr(datasets, self.title)(root, train=train, download=download)

    def fetch(self) -> None:
        def download(scratch: Path) -> Path:
            self._official(scratch / "data", train=True, download=True)
            return scratch / "data"

        if self.download and len(self.root) == 1:
            by_hand = f"Unpack {self.origin} into {Path(self.root[0], self.unpacked)}"
            fetch_into(Path(self.root[0]), self.title, download, by_hand)

    def _read(self, pattern: str = "*") -> dict[str, Labelled]:
        root = self.roots()[0]
        if root.is_file() or self.file:
            return super()._read()
        if any(root.glob(self.converted)):
            return super()._read(self.converted)
        root = root.parent if root.name == self.unpacked else root
        try:
            splits = {"train": self._official(root, True), "test": self._official(root, False)}
        except RuntimeError as error:
            raise UserError(
                f"{root} does not hold {self.title} ({first_line(error)}). "
                f"Unpack {self.origin} into {root / self.unpacked}."
            ) from None
        return {
            name: (np.asarray(s.data), np.asarray(s.targets, np.int64))
            for name, s in splits.items()
        }


class MnistConfig(_OfficialConfig):
    title, converted, unpacked = "MNIST", "mnist*.npz", "MNIST/raw"
    origin = "the four MNIST files"


class Cifar10Config(_OfficialConfig):
    title, converted, unpacked = "CIFAR10", "[tv]*.npz", "cifar-10-batches-py"
    origin = "cifar-10-python.tar.gz"
