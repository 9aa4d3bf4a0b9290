"""Public image sets: as `.npz` files if `data.root` has them, and else through torchvision."""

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
    first_file: ClassVar[str]
    origin: ClassVar[str]

    def _official(self, root: Path, train: bool, download: bool = False) -> Any:
        from torchvision import datasets

        return getattr(datasets, self.title)(root, train=train, download=download)

    def _arrays(self, official: Any) -> Labelled:
        return np.asarray(official.data), np.asarray(official.targets, np.int64)

    @classmethod
    def _is_in(cls, root: Path) -> bool:
        return (root / cls.unpacked / cls.first_file).exists()

    def fetch(self) -> None:
        def download(scratch: Path) -> Path:
            for train in (True, False):
                self._official(scratch / "data", train, download=True)
            return scratch / "data"

        if not self.download or len(self.root) != 1:
            return
        root = Path(self.root[0])
        # Two domains may share a root. Any other folder that exists is the user's to fill.
        shared = any(other._is_in(root) for other in _OfficialConfig.__subclasses__())
        if not root.exists() or (
            shared and not self._is_in(root) and not any(root.glob(self.converted))
        ):
            fetch_into(root, self.title, download, f"Put {self.origin} in {root / self.unpacked}")

    def _read(self, pattern: str = "*") -> dict[str, Labelled]:
        root, *others = self.roots()
        if root.is_file() or self.file:
            return super()._read()
        if any(root.glob(self.converted)):
            return super()._read(self.converted)
        if others:
            raise UserError(f"The official {self.title} files are in one folder. Name only that.")
        root = root.parent if root.name == self.unpacked else root
        try:
            splits = {"train": self._official(root, True), "test": self._official(root, False)}
        except (RuntimeError, OSError, EOFError) as error:
            raise UserError(
                f"{root} does not hold {self.title} ({first_line(error)}). "
                f"Put {self.origin} in {root / self.unpacked}."
            ) from None
        return {name: self._arrays(split) for name, split in splits.items()}


class MnistConfig(_OfficialConfig):
    title, converted, unpacked = "MNIST", "mnist*.npz", "MNIST/raw"
    first_file, origin = "train-images-idx3-ubyte", "the four MNIST files, unpacked,"


class Cifar10Config(_OfficialConfig):
    title, converted, unpacked = "CIFAR10", "[tv]*.npz", "cifar-10-batches-py"
    first_file, origin = "data_batch_1", "the batches of cifar-10-python.tar.gz"


class UspsConfig(_OfficialConfig):
    title, converted, unpacked = "USPS", "usps*.npz", ""
    first_file, origin = "usps.bz2", "usps.bz2 and usps.t.bz2"


class SvhnConfig(_OfficialConfig):
    title, converted, unpacked = "SVHN", "svhn*.npz", ""
    first_file, origin = "train_32x32.mat", "train_32x32.mat and test_32x32.mat"

    def _official(self, root: Path, train: bool, download: bool = False) -> Any:
        from torchvision.datasets import SVHN

        return SVHN(root, "train" if train else "test", download=download)

    def _arrays(self, official: Any) -> Labelled:
        return np.ascontiguousarray(official.data.transpose(0, 2, 3, 1)), official.labels
