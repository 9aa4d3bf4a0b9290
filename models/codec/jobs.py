"""A job over many files: in parallel, with progress, and carrying on past a bad one."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from models.codec.files import Result
from models.codec.model_file import ModelFile
from models.codec.plan import Item, Plan
from models.codec.workers import Tick, Workers
from utils.console import counted, duration, progress, say
from utils.errors import ArdmError, explain
from utils.files import remove_partials, write_bytes

Action = Callable[[Item, Tick], Result]


@dataclass
class Summary:
    results: list[Result] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    status: int = 0
    seconds: float = 0.0

    def fail(self, item: Item, message: str, status: int) -> None:
        say(f"error: {item.source}: {message.rstrip('.')}.")
        self.failures[str(item.source)] = message
        self.status = min(self.status or status, status)  # Damage outranks a mistake.

    @contextmanager
    def reporting(self, item: Item) -> Iterator[None]:
        """Record an expected failure of one file, so that the others go on."""
        try:
            yield
        except ArdmError as error:
            self.fail(item, str(error), error.status)
        except OSError as error:
            self.fail(item, explain(error), 1)
        except MemoryError:
            self.fail(item, "there is not enough memory. Try fewer --jobs", 1)

    def to_dict(self, verified: bool) -> dict[str, Any]:
        """Bits per dimension cover the files that hold samples."""
        sampled = [r for r in self.results if any(s.layout for s in r.header.segments)]
        segments = [(s, s.layout) for r in sampled for s in r.header.segments if s.layout]
        dims = sum(segment.size // layout.sample_bytes for segment, layout in segments)
        return {
            "files": len(self.results),
            "skipped": sum(result.skipped for result in self.results),
            "failed": self.failures,
            "original_bytes": sum(result.original_bytes for result in self.results),
            "compressed_bytes": sum(result.archive_bytes for result in self.results),
            "bpd": 8 * sum(segment.length for segment, _ in segments) / dims if dims else None,
            "file_bpd": 8 * sum(result.archive_bytes for result in sampled) / dims
            if dims
            else None,
            "verified": verified and not self.failures,
            "seconds": round(self.seconds, 3),
        }

    def describe(self, verb: str) -> str:
        facts = self.to_dict(False)
        before, after = facts["original_bytes"], facts["compressed_bytes"]
        line = f"{verb} {counted(facts['files'], 'file')} in {duration(self.seconds)}"
        if len(self.results) == 1 and self.results[0].target:
            line = f"{verb} to {self.results[0].target} in {duration(self.seconds)}"
        if before:
            line += f": {before:,} bytes as {after:,} ({after / before:.1%})"
        if facts["file_bpd"]:
            line += f", {facts['file_bpd']:.3f} bits per sample"
        line += f". {facts['skipped']:,} of them had been done before" * bool(facts["skipped"])
        return line + f". {len(self.failures):,} failed" * bool(self.failures)


@contextmanager
def mirrored_folders(plan: Plan, model: ModelFile | None = None) -> Iterator[None]:
    """Mirror the tree, and give a folder coded with the user's own model a copy of it."""
    mirrors = []
    for source, target in plan.folders:
        with suppress(OSError):  # The files that belong there will say why not.
            status = source.stat()
            mode = status.st_mode & 0o777
            if not target.exists():
                target.mkdir(mode | 0o700, parents=True)
            elif target in plan.roots or target.is_symlink() or target.samefile(source):
                continue  # The user's own.
            else:
                target.chmod(present := target.stat().st_mode | 0o700)
                mode &= present  # A private folder stays private.
            mirrors.append((target, status, mode))
    for root in plan.roots:
        remove_partials(root)
    if model:
        for root in filter(None, (*plan.roots, plan.output_folder)):
            write_bytes(root / model.name, model.content)
    yield
    for target, status, mode in reversed(mirrors):
        with suppress(OSError):
            os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
            target.chmod(mode)


def run_job(plan: Plan, action: Action, workers: Workers, label: str, passes: int = 1) -> Summary:
    """`passes` is how often the action goes through a file."""
    summary, started, stopping = Summary(), time.perf_counter(), threading.Event()
    sizes = [
        os.path.getsize(item.source) if os.path.isfile(item.source) else 0 for item in plan.items
    ]
    lock = threading.Lock()

    def handle(job: tuple[Item, int]) -> None:
        item, left = job

        def tick(share: float) -> None:
            nonlocal left
            if stopping.is_set():
                raise CancelledError
            with lock:
                bar.update(step := min(left, round(share * job[1] / passes)))
            left -= step

        with summary.reporting(item):
            result = action(item, tick)
            if result.losses:
                summary.fail(item, f"{'; '.join(result.losses)}. Saved {result.target}", 1)
            else:
                summary.results.append(result)
        tick(passes)

    # These threads read and write files; `workers` does the coding for all of them. The spare
    # ones keep it busy while others wait for the disk.
    with progress(sum(sizes), label, "B") as bar, Workers(workers.jobs + 2) as handlers:
        try:
            for _ in handlers.map(handle, zip(plan.items, sizes, strict=True)):
                pass
        finally:
            stopping.set()
            handlers.shutdown(wait=False, cancel_futures=True)
            workers.shutdown(wait=False, cancel_futures=True)
    summary.seconds = time.perf_counter() - started
    return summary
