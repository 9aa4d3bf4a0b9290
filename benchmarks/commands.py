"""Whole commands: a small file beside importing torch, and a folder on one core and on two.

  python -m benchmarks.commands start SMALL_FILES...
  python -m benchmarks.commands cores FOLDER

The commands take turns, and each figure is a median. `cores` needs Linux. Its control is two
separate copies of the one-core job at once, which shows how much the second core can give.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL

COMPRESS = Path(__file__).parents[1] / "compress.py"
Command = list[object]


def _medians(jobs: dict[str, list[Command]], rounds: int) -> dict[str, float]:
    """A job's commands run at the same time."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, commands in jobs.items():
            start, words = time.perf_counter(), ([*map(str, command)] for command in commands)
            for process in [subprocess.Popen(w, stdout=DEVNULL, stderr=DEVNULL) for w in words]:
                if process.wait():
                    raise SystemExit(f"{process.args!r} failed.")
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def _both_ways(source: Path, scratch: Path) -> dict[str, Command]:
    command, packed = [sys.executable, COMPRESS, "--force"], scratch / f"{source.name}.packed"
    return {
        f"Compress {source.name}": [*command, source, "-o", packed],
        f"Restore {source.name}": [*command, "-d", packed, "-o", scratch / source.name],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("start", "cores"))
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ours = {k: v for path in args.paths for k, v in _both_ways(path, Path(scratch)).items()}
        if args.what == "start":
            jobs: dict[str, list[Command]] = {
                "import torch": [[sys.executable, "-c", "import torch"]]
            }
            jobs |= {name: [command] for name, command in ours.items()}
            for name, seconds in _medians(jobs, args.rounds).items():
                print(f"{name}: {seconds:.2f} s")
            return
        first, second = sorted(os.sched_getaffinity(0))[:2]
        for name, command in ours.items():
            alone: Command = ["taskset", "-c", first, *command]
            jobs = {
                "one": [alone],
                "two": [["taskset", "-c", f"{first},{second}", *command]],
                "control": [alone, ["taskset", "-c", second, *command[:-1], Path(scratch, "copy")]],
            }
            one, two, control = _medians(jobs, args.rounds).values()
            print(
                f"{name}: {one:.1f} s on one core, {two:.1f} s on two: {one / two:.2f} times. "
                f"Control: {2 * one / control:.2f} times."
            )


if __name__ == "__main__":
    main()
