"""Whole commands: a small file beside importing torch, and a folder on one core and on two.

  python -m benchmarks.commands start SMALL_FILES...
  python -m benchmarks.commands cores FOLDER

The commands take turns, and each figure is a median. `cores` needs Linux.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMPRESS = Path(__file__).parents[1] / "compress.py"
Command = list[object]


def _medians(commands: dict[str, Command], rounds: int) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run([*map(str, command)], check=True, capture_output=True)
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
            torch: dict[str, Command] = {"import torch": [sys.executable, "-c", "import torch"]}
            for name, seconds in _medians(torch | ours, args.rounds).items():
                print(f"{name}: {seconds:.2f} s")
            return
        first, second = sorted(os.sched_getaffinity(0))[:2]
        for name, command in ours.items():
            pinned: dict[str, Command] = {
                cores: ["taskset", "-c", cores, *command]
                for cores in (f"{first}", f"{first},{second}")
            }
            one, two = _medians(pinned, args.rounds).values()
            print(f"{name}: {one:.1f} s on one core, {two:.1f} s on two: {one / two:.2f} times")


if __name__ == "__main__":
    main()
