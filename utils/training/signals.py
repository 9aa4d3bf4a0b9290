"""Signals become requests, which the loop serves between updates."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


def _available(*names: str) -> list[signal.Signals]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


_STOP = _available("SIGINT", "SIGTERM", "SIGQUIT")
_SAVE = _available("SIGUSR1")


@dataclass
class Requests:
    stop: int = 0  # The number of the signal that asked to save and exit.
    save: bool = False

    def handle(self, number: int, _frame: FrameType | None) -> None:
        if number in _SAVE:
            self.save = True
        elif self.stop:
            os._exit(128 + number)  # Saves are atomic, so leaving in the middle of one is safe.
        else:
            self.stop = number
            os.write(2, b"\nSaving after this step. A second signal exits at once.\n")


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
