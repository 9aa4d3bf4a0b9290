"""The threads that code segments. The engines' inner loops release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
Tick = Callable[[float], object]  # Told each further share of a file that is done.


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers(ThreadPoolExecutor):
    def __init__(self, jobs: int | None = None) -> None:
        self.jobs = jobs or usable_cores()
        super().__init__(self.jobs)

    def in_order(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Like `map`, but it reads only a little ahead, so memory stays bounded."""
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(self.submit(work, item))
                if len(pending) > self.jobs:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
