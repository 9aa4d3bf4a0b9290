"""The published recipes' networks in the real trainer, on generated data.

  python -m benchmarks.recipes                     on a GPU, if there is one
  python -m benchmarks.recipes --only cifar10 compile=true

It prints each one's pace, and its arithmetic as a share of the device's measured rate of matrix
products at the same precision. Overrides apply to every recipe.
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.rates import product_rate
from tasks.registry import build_task, load_config, prepare_run
from utils.training.devices import choose_device
from utils.training.distributed import World
from utils.training.loader import to_device
from utils.training.loop import ANNOUNCED_STEPS, Trainer

_SETTINGS = {
    "cifar10": "data.root={0}/images.npz",
    "cifar10_upscale": "data.root={0}/images.npz",
    "sc09": "data.root={0}/sound.wav",
    "sc09_upscale": "data.root={0}/sound.wav",
    "text8": "data.root={0}/text.txt",
    "lm1b": "data.root={0}/text.txt data.source=texts data.long_texts=split",
    "listops": "data.generate.train=500 data.generate.validation=9 data.generate.test=9",
}
_QUIET = ("eval_every=0", "sample_every=0", "save=false", "summaries=false", "export=false")


def _generate_data(folder: Path) -> None:
    rng, letters = np.random.default_rng(0), list("abcdefghijklmnopqrstuvwxyz")
    np.savez(folder / "images.npz", images=rng.integers(256, size=(512, 32, 32, 3), dtype=np.uint8))
    soundfile.write(folder / "sound.wav", rng.normal(0, 0.05, 300 * 16000), 16000)
    words = ["".join(word) for word in rng.choice(letters, (40_000, 6))]
    (folder / "text.txt").write_text(" ".join(rng.choice(words, 300_000)))


def _operations_per_example(trainer: Trainer) -> int:
    example = to_device(trainer.task.batches()(0, range(1)), trainer.device)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        trainer.task.objective(example).loss[0].backward()
    return int(counter.get_total_flops())


def _measure(name: str, overrides: list[str], steps: int, folder: Path) -> str:
    settings = [part.format(folder) for part in _SETTINGS[name].split()]
    settings += [*(f"train.{setting}" for setting in _QUIET), *overrides]
    config = load_config(Path("configs", f"{name}.yaml"), settings)
    prepare_run(config, folder / name)
    torch.compiler.reset()
    warm_up = min(steps, ANNOUNCED_STEPS)
    device, task = choose_device(config.device), build_task(config, workdir=folder / name)
    with closing(Trainer(task, config, device, embedded=True)) as trainer:
        trainer.reset(None)
        operations = _operations_per_example(trainer)
        marks: list[float] = []

        def mark(t: int, world: World) -> bool:
            if t in (warm_up, warm_up + steps):
                next(task.model.parameters()).sum().item()  # Waits for the device.
                marks.append(time.perf_counter())
            return t < warm_up + steps

        task.begin_step = mark  # type: ignore[method-assign]
        trainer.run(until=warm_up + steps + 1)
    rate = steps * config.train.batch_size / (marks[1] - marks[0])
    peak = product_rate(device, torch.bfloat16 if trainer.updater.bfloat16 else torch.float32)
    cells = f"{operations / 1e9:.0f} | {rate:.3g} | {100 * operations * rate / peak:.0f}"
    return f"| `{name}` | {cells} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="key.sub=value")
    parser.add_argument("--only", action="append", choices=_SETTINGS)
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    print("| Recipe | GFLOP an example | Examples a second | Share of the product rate, % |")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        _generate_data(Path(folder))
        for name in args.only or _SETTINGS:
            print(_measure(name, args.overrides, args.steps, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
