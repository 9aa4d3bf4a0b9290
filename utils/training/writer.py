"""All that the first process writes into a run folder while it trains."""

import time
from contextlib import suppress

from utils.console import warn
from utils.diagnostics.suite import Diagnostics, Probe
from utils.errors import first_line
from utils.training.logs import RunLogs
from utils.training.run_folder import RunFolder
from utils.training.settings import RunConfig
from utils.training.state import TrainingState
from utils.training.task import Task
from utils.training.timing import Stopwatch
from utils.training.weights import export_weights

_UNSAVED_SECONDS_AT_RISK = 300


class RunWriter:
    def __init__(
        self,
        folder: RunFolder,
        task: Task,
        config: RunConfig,
        state: TrainingState,
        probe: Probe,
        last_step: int,  # Records after this one are discarded.
    ) -> None:
        self._folder, self._task, self._state, self._settings = folder, task, state, config.train
        self._diagnostics = Diagnostics(probe, config, folder.diagnostics, last_step)
        self._logs = RunLogs(folder.logs, last_step) if config.train.summaries else None
        if self._logs and state.step == 0:
            self._logs.initialisation(config, task.model)
        self._saved_step, self._saved_at = state.step, time.monotonic()

    @property
    def unsaved_seconds(self) -> float:
        return time.monotonic() - self._saved_at

    def diagnose(self) -> dict[str, float]:
        return self._diagnostics.measure(self._state.step)

    def record(
        self, row: dict[str, float], results: dict[str, float] | None, watch: Stopwatch
    ) -> None:
        """A row of the logs, with this step's evaluation if there was one."""
        state = self._state
        if self._logs:
            self._logs.report(state.step, row, results or state.progress.evaluation)
            self._logs.timings(state.step, watch.lap(state.step))
            if results is not None:
                variances = state.variances.report() if state.variances else {}
                self._logs.evaluation(state.step, results, self._task.model, variances)

    def illustrate(self) -> None:
        model, step = self._state.evaluated_model.eval(), self._state.step
        try:
            files = self._task.illustrate(model, self._folder.samples(step))
        finally:
            self._task.model.train()
        if self._logs:
            self._logs.samples(step, files)
            self._logs.draw()

    def _flush(self) -> None:
        if self._logs:
            self._logs.flush()
        self._diagnostics.flush()

    def save(self) -> None:
        self._flush()
        # A run that has gone bad must not push its good checkpoints out.
        if self._settings.save and not self._state.progress.skipped_in_a_row:
            self._folder.latest.save(self._state.snapshot(), self._settings.keep_checkpoints)
            self._saved_step, self._saved_at = self._state.step, time.monotonic()

    def save_best(self) -> None:
        self._flush()
        if self._settings.save:
            self._folder.best.save(self._state.snapshot(), keep=1)

    def save_before_pause(self) -> None:
        """A signal waits for evaluation and samples, but whoever sent it may not."""
        if self.unsaved_seconds > _UNSAVED_SECONDS_AT_RISK:
            self.save()

    def save_after_failure(self, state_is_whole: bool) -> None:
        if state_is_whole and self._state.step != self._saved_step:
            try:
                self.save()
            except Exception as error:  # The first failure is the one to raise.
                warn(f"Could not save step {self._state.step}: {first_line(error)}.")
        with suppress(OSError):
            self._flush()

    def finish(self) -> None:
        settings, state = self._settings, self._state
        state.progress.skipped_in_a_row = 0
        self.save()
        if state.step >= state.progress.total_steps and settings.export:
            export_weights(state.evaluated_model, self._folder.export, state.step)
        if self._logs:
            self._logs.draw()

    def close(self) -> None:
        if self._logs:
            self._logs.close()
