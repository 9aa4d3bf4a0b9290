"""Signals become requests, which the loop serves between updates."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


def _available(*names: str) -> list[signal.Signals]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


_STOP = _available("SIGINT", "SIGTERM", "SIGQUIT")
_SAVE = _available("SIGUSR1")
# A scheduler signals every process of a job, and torchrun then passes its own signal on.
_ECHO_SECONDS = 10


@dataclass
class Requests:
    stop: int = 0  # The number of the signal that asked to save and exit.
    since: float = 0.0
    save: bool = False

    def handle(self, number: int, _frame: FrameType | None) -> None:
        if number in _SAVE:
            self.save = True
        elif not self.stop:
            self.stop, self.since = number, time.monotonic()
            os.write(2, b"\nSaving after this step. A second signal exits at once.\n")
        elif (
            "TORCHELASTIC_RUN_ID" not in os.environ or time.monotonic() - self.since > _ECHO_SECONDS
        ):
            os._exit(128 + number)  # Saves are atomic, so leaving in the middle of one is safe.


@contextmanager
def catch_signals() -> Iterator[Requests]:
    requests = Requests()
    numbers = _STOP + _SAVE if threading.current_thread() is threading.main_thread() else []
    previous = {number: signal.signal(number, requests.handle) for number in numbers}
    try:
        yield requests
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def ignore_signals(_worker: int) -> None:
    """For loader workers: a signal to the whole group must not kill them before the save."""
    for number in _STOP + _SAVE:
        signal.signal(number, signal.SIG_IGN)
