"""Entering updates in the training state several at a time, so that a GPU is never left idle."""

import math
from collections.abc import Callable

from utils.console import counted
from utils.errors import DamageError
from utils.training.figures import Gradient
from utils.training.state import TrainingState
from utils.training.task import Task
from utils.training.totals import Totals

_MOST_PENDING = 50


class Ledger:
    """Call `settle` before reading the state's figures, its skipped steps or the task's state."""

    def __init__(
        self, task: Task, state: TrainingState, max_skipped: int, say: Callable[[str], None]
    ) -> None:
        self._task, self._state, self._max_skipped, self._say = task, state, max_skipped, say
        self._pending: list[tuple[int, float, Gradient]] = []
        self.loss = math.nan  # Of the last update that was settled.

    def add(self, gradient: Gradient, rate: float) -> None:
        """It settles as soon as the pending updates could be too many bad ones in a row."""
        self._pending.append((self._state.step + 1, rate, gradient))
        allowed = self._max_skipped - self._state.progress.skipped_in_a_row
        if len(self._pending) >= min(allowed, _MOST_PENDING):
            self.settle()

    def note(self, totals: Totals, gradient: Gradient) -> None:
        """Count a batch's figures."""
        for sums in (self._state.window, self._state.since_evaluation):
            sums.add(totals.pairs | {"gradient_norm": (float(gradient.norm), 1)})

    def settle(self) -> None:
        pending, self._pending = self._pending, []
        for step, rate, gradient in pending:
            totals, records = gradient.figures.read()
            self.loss = totals.means()["loss"]
            if gradient.is_finite:
                self._task.observe(records)
                self.note(totals, gradient)
                self._state.window.add({"mean_learning_rate": (rate, 1)})
                self._state.progress.skipped_in_a_row = 0
            else:
                self._skipped(step)

    def _skipped(self, step: int) -> None:
        tally = self._state.progress
        tally.skipped += 1
        tally.skipped_in_a_row += 1
        self._say(f"warning: Skipped step {step}: its loss or gradient is not finite.")
        if tally.skipped_in_a_row >= self._max_skipped:
            raise DamageError(
                f"Training stopped at step {step}: {counted(tally.skipped_in_a_row, 'step')} in a "
                "row were not finite. The last good checkpoint is kept. Check the data, or lower "
                "optimizer.lr and resume with --allow-changes."
            )
