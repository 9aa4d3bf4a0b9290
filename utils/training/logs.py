"""What the first process writes under `logs/` while it trains."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import nn

from utils.files import write_text
from utils.plots.curves import draw_curves
from utils.training.records import STEP, ArrayLog, Table
from utils.training.settings import RunConfig
from utils.training.summaries import Summaries


def _norms(model: nn.Module) -> dict[str, float]:
    return {name: float(p.detach().norm()) for name, p in model.named_parameters()}


class RunLogs:
    def __init__(self, folder: Path, last_step: int) -> None:
        """Open the logs, and discard whatever is newer than `last_step`."""
        self._folder = folder
        self._measurements = Table(folder / "measurements.csv")
        # Timings differ from launch to launch; apart from them, measurements are reproducible.
        self._timings = Table(folder / "timings.csv")
        self._arrays = ArrayLog(folder / "training_metrics")
        for log in (self._measurements, self._timings, self._arrays):
            log.discard_after(last_step)
        first_step = last_step + 1 if last_step else 0
        self._train = Summaries(folder / "train", first_step)
        self._eval = Summaries(folder / "eval", first_step)

    def initialisation(self, config: RunConfig, model: nn.Module) -> None:
        (table := self._folder / "init_measurements.csv").unlink(missing_ok=True)
        norms = _norms(model)
        shapes = {name: list(p.shape) for name, p in model.named_parameters()}
        facts = {"parameter_shapes": shapes, "parameter_norms": norms}
        listing = [{"key": key, "value": value} for key, value in facts.items()]
        write_text(self._folder / "init_scalars.json", json.dumps(listing, indent=1))
        count = sum(p.numel() for p in model.parameters())
        norm = sum(value**2 for value in norms.values()) ** 0.5
        Table(table).append({STEP: 0, "parameters": count, "parameter_norm": norm})
        self._train.hyperparameters(config, ["loss"])

    def report(self, step: int, training: Mapping[str, float], latest: Mapping[str, float]) -> None:
        carried = {f"eval_{name}": value for name, value in latest.items()}
        self._measurements.append({STEP: step, **training, **carried})
        self._train.scalars(training, step)

    def evaluation(
        self, step: int, results: Mapping[str, float], model: nn.Module, more: Mapping[str, object]
    ) -> None:
        self._eval.scalars(results, step)
        self._arrays.append({"step": step, "parameter_norms": _norms(model), **more})

    def timings(self, step: int, timings: Mapping[str, float]) -> None:
        self._timings.append({STEP: step, **timings})
        self._train.scalars({f"time/{name}": value for name, value in timings.items()}, step)

    def samples(self, step: int, files: Sequence[Path]) -> None:
        self._eval.files(files, step)

    def draw(self) -> None:
        if rows := self._measurements.rows():
            draw_curves(rows, STEP, self._folder / "curves.png")

    def flush(self) -> None:
        self._train.flush()
        self._eval.flush()

    def close(self) -> None:
        self._train.close()
        self._eval.close()
