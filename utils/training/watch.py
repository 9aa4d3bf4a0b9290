"""Following a run folder from a second process."""

import time
from collections.abc import Iterator

from utils.errors import DamageError
from utils.training.checkpoints import Checkpoint
from utils.training.records import STEP, Table
from utils.training.run_folder import RunFolder


def follow(folder: RunFolder, interval: float, name: str) -> Iterator[Checkpoint]:
    """Yield the newest checkpoint whenever there is a new one, and end with the final step's.

    The steps dealt with are kept under the watcher's `name`, so a restart repeats none.
    """
    handled = Table(folder.logs / f"watched_{name}.csv")
    done = {int(row[STEP]) for row in handled.rows()}
    seen = None
    while True:
        if (steps := folder.latest.steps()) == seen:
            time.sleep(interval)
            continue
        seen = steps
        try:
            checkpoint = folder.latest.newest()
        except DamageError:
            continue  # Already warned about; the trainer may yet write a good one.
        if checkpoint is None:
            continue
        if (step := checkpoint["step"]) not in done:
            yield checkpoint
            handled.append({STEP: step})
            done.add(step)
        if step >= checkpoint["progress"]["total_steps"]:
            return
