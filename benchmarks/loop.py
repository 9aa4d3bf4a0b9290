"""The training loop beside a bare PyTorch loop on the same network and batches.

  python -m benchmarks.loop demo listops_small 'mnist data.root=FOLDER'

Each argument is a config's name, with any overrides. The two loops take turns step by step, so
the machine's moods fall on both. Ours logs, averages the weights and feeds the tracker as its
config says. Evaluation, samples and checkpoints are off.
"""

import argparse
import copy
import io
import tempfile
import time
from contextlib import closing, redirect_stderr
from pathlib import Path

import torch
from torch import nn

from tasks.registry import build_task, load_config, prepare_run
from utils.allocator import keep_freed_memory
from utils.training.distributed import World
from utils.training.loop import ANNOUNCED_STEPS, Trainer

_QUIET = ("eval_every=0", "sample_every=0", "checkpoint_every=0", "export=false")


class _BareLoop:
    """Stands in for the task's `begin_step`, and so gets a turn before each of the trainer's."""

    def __init__(self, trainer: Trainer) -> None:
        self._config, self._bfloat16 = trainer.config, trainer.updater.bfloat16
        self._objective, self._batches = (
            copy.deepcopy(trainer.task.objective),
            trainer.task.batches(),
        )
        self._optimizer = torch.optim.AdamW(self._objective.parameters(), fused=True)
        self.marks: list[tuple[float, float, float]] = []  # Start, batch made, end.

    def __call__(self, t: int, world: World) -> bool:
        start = time.perf_counter()
        batch = self._batches(t, range(self._config.train.batch_size))
        made = time.perf_counter()
        self._optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=self._bfloat16):
            total, count = self._objective(batch).loss
        (total / count).backward()
        if limit := self._config.optimizer.clip_norm:
            nn.utils.clip_grad_norm_(self._objective.parameters(), limit)
        self._optimizer.step()
        self.marks.append((start, made, time.perf_counter()))
        return True


def _compare(name: str, overrides: list[str], steps: int, folder: Path) -> str:
    settings = [*overrides, "device=cpu", *(f"train.{setting}" for setting in _QUIET)]
    config = load_config(Path("configs", f"{name}.yaml"), settings)
    prepare_run(config, folder)
    with closing(Trainer(build_task(config, workdir=folder), config, torch.device("cpu"))) as ours:
        ours.task.begin_step = bare = _BareLoop(ours)  # type: ignore[method-assign]
        ours.reset(folder)
        ours.run(until=ANNOUNCED_STEPS + steps + 1)
    start, made, end = 1000 * torch.tensor(bare.marks[ANNOUNCED_STEPS:], dtype=torch.float64).T
    theirs, own = (end - start)[:-1], start[1:] - end[:-1]
    excess = 100 * (own - theirs) / theirs.mean()
    cells = [f"{times.mean():.1f}" for times in (made - start, theirs, own)]
    cells.append(f"{excess.mean():+.1f} ± {excess.std() / steps**0.5:.1f}")
    return f"| `{name}` | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="+")
    parser.add_argument("--steps", type=int, default=50)
    args = parser.parse_args()
    keep_freed_memory()
    print("| Config | Making a batch, ms | Bare step, ms | Ours, ms | Slower by, % |")
    print("|---|---|---|---|---|")
    for name, *overrides in map(str.split, args.configs):
        with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
            print(_compare(name, overrides, args.steps, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
