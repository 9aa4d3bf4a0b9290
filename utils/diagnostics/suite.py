"""The debugger and the curvature evaluator, as the training loop calls them."""

from pathlib import Path

import torch

from utils.diagnostics.curvature import Record, measure_curvature, require_memory
from utils.diagnostics.debugger import DebuggerLog, measure_norms
from utils.diagnostics.landscape import Landscape
from utils.diagnostics.settings import CurvatureConfig, DebuggerConfig
from utils.randomness import derive_seed
from utils.training.memory import free_memory
from utils.training.records import ArrayLog
from utils.training.settings import RunConfig
from utils.training.task import Batch, Task


class Probe:
    """Measures a task's live model on the run's first batches, which it reads once."""

    def __init__(
        self, task: Task, config: RunConfig, optimizer: torch.optim.Optimizer, micro_batch_size: int
    ) -> None:
        self._task, self._config, self._optimizer = task, config, optimizer
        self._size = config.diagnostics.micro_batch_size or micro_batch_size
        self._batches: list[Batch] = []

    def _landscape(self, count: int, seed: int, step: int) -> Landscape:
        if missing := range(len(self._batches), count):
            source, positions = self._task.batches(), range(self._config.train.batch_size)
            self._batches += [source(number, positions) for number in missing]
        batches = [self._task.as_of(step, self._batches[n], n) for n in range(count)]
        return Landscape(self._task.objective, batches, seed, self._size)

    def require_memory(self, settings: CurvatureConfig) -> None:
        tensors = [p for p in self._task.objective.parameters() if p.requires_grad]
        count, first = sum(tensor.numel() for tensor in tensors), tensors[0]
        require_memory(settings, count, first.element_size(), free_memory(first.device))

    def norms(self, settings: DebuggerConfig, step: int) -> Record:
        landscape = self._landscape(1, derive_seed(self._config.seed, step), step)
        return measure_norms(landscape, settings, self._optimizer)

    def curvature(self, settings: CurvatureConfig, step: int) -> Record:
        landscape = self._landscape(settings.num_batches, self._config.seed, step)
        return {"step": step} | measure_curvature(landscape, self._optimizer, settings)


class Diagnostics:
    """The logs under a run's `diagnostics/`, less whatever is newer than `last_step`."""

    def __init__(self, probe: Probe, config: RunConfig, folder: Path, last_step: int) -> None:
        self._probe, self._settings, self._folder = probe, config.diagnostics, folder
        debugger, curvature = self._settings.debugger, self._settings.curvature
        self._norms = debugger and DebuggerLog(folder / "debugger", last_step, debugger.save_every)
        if curvature:
            ArrayLog(folder / curvature.name).discard_after(last_step)

    def measure(self, step: int) -> dict[str, float]:
        """Returns what belongs in the scalar log."""
        if self._norms and (debugger := self._settings.debugger):
            self._norms.append(step, self._probe.norms(debugger, step))
        if not (curvature := self._settings.curvature):
            return {}
        record = self._probe.curvature(curvature, step)
        ArrayLog(self._folder / curvature.name).append(record)
        return {"max_eig": record["max_eig_hess"]} if curvature.eval_hessian else {}

    def flush(self) -> None:
        if self._norms:
            self._norms.save()
