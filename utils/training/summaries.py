"""One TensorBoard run: scalars, text, pictures, sound and hyperparameters."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from utils.config import Section, flatten, to_yaml


def as_literal(text: str) -> str:
    """TensorBoard renders Markdown; an indented block shows links and tags as typed."""
    return "\n".join(f"    {line}" for line in text.splitlines())


class Summaries:
    def __init__(self, folder: Path, first_step: int | None = None) -> None:
        """TensorBoard hides what earlier launches wrote from `first_step` on."""
        self._writer = SummaryWriter(str(folder), purge_step=first_step)

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)

    def text(self, name: str, text: str, step: int) -> None:
        self._writer.add_text(name, as_literal(text), step)

    def _file(self, path: Path, name: str, step: int) -> None:
        """Show a picture, a text or a recording. Other files have no view in TensorBoard."""
        if path.suffix == ".txt":
            self.text(name, path.read_text(encoding="utf-8"), step)
        elif path.suffix == ".png":
            from PIL import Image

            with Image.open(path) as picture:
                pixels = np.array(picture.convert("RGB"))
            self._writer.add_image(name, pixels, step, dataformats="HWC")
        elif path.suffix == ".wav":
            import soundfile

            sound, rate = soundfile.read(path, always_2d=True)
            self._writer.add_audio(name, sound.mean(axis=1), step, sample_rate=rate)

    def files(self, paths: Sequence[Path], step: int) -> None:
        for path in paths:
            self._file(path, f"samples/{path.stem}", step)

    def hyperparameters(self, config: Section, metrics: list[str]) -> None:
        values = {
            key: value if isinstance(value, int | float) else str(value)
            for key, value in flatten(config.to_dict()).items()
        }
        # Not add_hparams, which would put them in a run of their own, apart from the curves.
        for summary in hparams(values, dict.fromkeys(metrics, 0.0)):
            self._writer.file_writer.add_summary(summary)  # type: ignore[attr-defined]
        self.text("config", to_yaml(config), 0)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
