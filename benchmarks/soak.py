"""Can training be left alone? Kill it at random moments, and watch its memory.

  python -m benchmarks.soak kills --processes 1
  python -m benchmarks.soak kills --processes 2
  python -m benchmarks.soak memory

The run is a small ARDM with dropout and augmentation that saves every few steps, so that many
kills land inside a save, an evaluation or a write to the logs.
"""

import argparse
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch

from utils.files import PARTIAL_SUFFIX
from utils.training.run_folder import RunFolder

TRAIN = Path(__file__).parents[1] / "train.py"
CONFIG = """
data: {source: arrays, root: data.npy, augment: [flip]}
model:
  network: {name: unet, widths: [8], blocks: [0], attention: false, dropout: 0.1}
schedule: {name: cosine, warmup_steps: 10}
device: cpu
precision: float32
train: {steps: 2000, batch_size: 6, log_every: 3, eval_every: 20, checkpoint_every: 7,
        best_metric: bpd, best_mode: min}
evaluation: {passes: 1}
"""


class Job:
    """The processes of one launch, started as torchrun would start them."""

    def __init__(self, folder: Path, name: str, processes: int, *overrides: str) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = str(probe.getsockname()[1])
        self.log = folder / f"{name}.log"
        shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        shared |= {"WORLD_SIZE": str(processes), "OMP_NUM_THREADS": "1"}
        command = [
            sys.executable,
            str(TRAIN),
            "--config",
            "soak.yaml",
            "--workdir",
            name,
            *overrides,
        ]
        with self.log.open("w") as log:
            self.ranks = [
                subprocess.Popen(
                    command, cwd=folder, env=shared | {"RANK": str(rank)}, stdout=log, stderr=log
                )
                for rank in range(processes)
            ]

    def wait_until_it_says(self, text: str) -> None:
        while text not in self.log.read_text():
            if self.ranks[0].poll() is not None:
                raise SystemExit(self.log.read_text())
            time.sleep(0.005)

    def finish(self) -> None:
        if any([rank.wait() for rank in self.ranks]):  # noqa: C419  (wait for all of them)
            raise SystemExit(self.log.read_text())


def _assert_same(one: RunFolder, other: RunFolder) -> None:
    for series in ("latest", "best"):
        first, second = (getattr(folder, series).newest() for folder in (one, other))
        for part in ("model", "average", "optimizer", "task"):
            torch.testing.assert_close(first[part], second[part], rtol=0, atol=0)
        if any(first[part] != second[part] for part in ("step", "history", "progress")):
            raise SystemExit(f"The {series} checkpoints differ.")
    for name in ("weights.safetensors", "logs/measurements.csv", "logs/training_metrics"):
        if (one.path / name).read_bytes() != (other.path / name).read_bytes():
            raise SystemExit(f"{name} differs.")


def kills(folder: Path, processes: int, count: int, seed: int) -> None:
    rng, whole = random.Random(seed), Job(folder, "whole", processes)
    whole.wait_until_it_says("Step 5:")
    started = time.perf_counter()
    whole.wait_until_it_says("Step 2000:")
    longest_life = 1.4 * (time.perf_counter() - started) / count
    whole.finish()
    killed, inside_writes = RunFolder(folder / "killed"), 0
    for _ in range(count):
        job = Job(folder, "killed", processes)
        if rng.random() < 0.15:
            time.sleep(rng.uniform(0.5, 4))  # Somewhere in starting up and restoring.
        else:
            job.wait_until_it_says("Model:")
            time.sleep(rng.uniform(0, longest_life))
        # The other process gets a moment to react to its peer's death, as under torchrun.
        for rank in rng.sample(job.ranks, processes):
            rank.kill()
            time.sleep(rng.uniform(0, 0.05))
        if -signal.SIGKILL not in [rank.wait() for rank in job.ranks]:
            raise SystemExit(f"A launch ended before it was killed:\n{job.log.read_text()}")
        inside_writes += any(killed.path.rglob(f"*{PARTIAL_SUFFIX}"))
    reached = killed.latest.steps()[-1]
    Job(folder, "killed", processes).finish()
    _assert_same(RunFolder(folder / "whole"), killed)
    print(
        f"{processes} process(es): the same bits after {count} kills up to step {reached} of 2000; "
        f"{inside_writes} left a half-written file."
    )


def memory(folder: Path, steps: int) -> None:
    intervals = ("train.log_every=20", "train.eval_every=200", "train.checkpoint_every=200")
    job = Job(folder, "long", 1, f"train.steps={steps}", *intervals)
    process, readings = psutil.Process(job.ranks[0].pid), []
    for step in (steps * tenth // 10 + 1 for tenth in range(1, 10)):
        job.wait_until_it_says(f"Step {step}:")
        readings.append(process.memory_info().rss / 2**20)
    job.finish()
    print(f"Resident MB at each tenth of {steps} steps:", *(f"{mb:.0f}" for mb in readings))
    if readings[-1] > 1.02 * readings[0]:
        raise SystemExit("Memory grew by more than 2%.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=("kills", "memory"))
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "soak.yaml").write_text(CONFIG)
        values = np.random.default_rng(0).integers(3, size=(100, 6, 6)).cumsum(axis=1)
        np.save(folder / "data.npy", values)
        if args.check == "kills":
            kills(folder, args.processes, args.kills, args.seed)
        else:
            memory(folder, 20_000)


if __name__ == "__main__":
    main()
