"""Time per phase of the loop, and a profiler trace on request."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch

from utils.console import say

PHASES = ("input", "update", "statistics", "evaluation", "generation", "checkpoint")
TRACED_STEPS = 5


class Stopwatch:
    def __init__(self, step: int, trace_at: int | None = None, folder: Path | None = None) -> None:
        """With `trace_at`, the updates from that one on are traced into `folder`."""
        self._trace_at, self._folder = trace_at, folder
        self._profiler: torch.profiler.profile | None = None
        self._restart(step)

    def _restart(self, step: int) -> None:
        self._step, self._since = step, time.perf_counter()
        self._seconds = dict.fromkeys(PHASES, 0.0)

    def lap(self, step: int) -> dict[str, float]:
        """The rate and the seconds in each phase since the last lap."""
        rate = (step - self._step) / (time.perf_counter() - self._since)
        timings = {f"{phase}_seconds": seconds for phase, seconds in self._seconds.items()}
        self._restart(step)
        return {"steps_per_second": rate, **timings}

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        with torch.profiler.record_function(name) if self._profiler else nullcontext():
            yield
        self._seconds[name] += time.perf_counter() - start

    @contextmanager
    def step(self, t: int) -> Iterator[None]:
        if t == self._trace_at and self._folder:
            self._profiler = torch.profiler.profile()
            self._profiler.start()
        with torch.profiler.record_function(f"step {t}") if self._profiler else nullcontext():
            yield
        if t + 1 - TRACED_STEPS == self._trace_at:
            self.finish_trace()

    def finish_trace(self) -> None:
        if self._profiler and self._folder:
            self._profiler.stop()
            self._folder.mkdir(parents=True, exist_ok=True)
            path = self._folder / f"trace-{self._trace_at}.json"
            self._profiler.export_chrome_trace(str(path))
            self._profiler = None
            say(f"Wrote the profiler trace {path}.")
