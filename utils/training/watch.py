"""Following a run folder from a second process."""

import time
from collections.abc import Iterator

from utils.errors import DamageError
from utils.training.checkpoints import Checkpoint
from utils.training.run_folder import RunFolder


def follow(folder: RunFolder, interval: float, after: int = -1) -> Iterator[Checkpoint]:
    """Yield the newest checkpoint whenever there is a new one, and end with the final step's.

    Checkpoints up to step `after` were handled by an earlier launch.
    """
    seen: list[int] = []
    while True:
        steps = folder.latest.steps()
        if steps != seen:
            seen = steps
            try:
                checkpoint = folder.latest.newest()
            except DamageError:
                checkpoint = None  # Already warned about; the trainer may yet write a good one.
            if checkpoint:
                if checkpoint["step"] > after:
                    after = checkpoint["step"]
                    yield checkpoint
                if checkpoint["step"] >= checkpoint["progress"]["total_steps"]:
                    return
                continue
        time.sleep(interval)
