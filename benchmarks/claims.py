"""The ARDM paper's two claims, measured on small models.

  python -m benchmarks.claims policies runs/mnist
  python -m benchmarks.claims upscaling SPEECH_COMMANDS_FOLDER

`policies` gives the exact likelihood of test examples under the naive and the optimal policy.
Both see the same examples in the same orders, so the error is that of the paired differences.
`upscaling` trains one network for the same steps with and without depth upscaling.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from models.ardm.traversal import draw_ranks, exact_bits
from tasks.ardm.sampling import Generation
from tasks.evaluation import evaluate_run
from tasks.registry import load_config
from tasks.reports import Request
from tasks.run import RunChoice
from tasks.training import train
from utils.randomness import generator
from utils.training.evaluation import spread_indices

_CONFIG = Path(__file__).parents[1] / "configs/sc09_small_upscale.yaml"
_PLAIN = ("model.upscale=null", "model.head={name: logistic, components: 10}")


def policies(workdir: Path, examples: int) -> None:
    task = RunChoice(workdir).open().ardm
    model, split = task.model, task.data.splits["test"]
    indices = spread_indices(len(split), examples)
    x = model.as_units(torch.from_numpy(np.stack([task.space.pad(split.read(i)) for i in indices])))
    ranks = torch.stack([draw_ranks(model, generator(0, "order", i)) for i in indices])
    batches = list(zip(*(t.split(model.examples_per_call) for t in (x, ranks)), strict=True))
    print("| Budget | Naive | Optimal | Difference |\n|---|---|---|---|")
    for budget in (5, 10, 20, 50):
        costs = []
        for naive in (True, False):
            policy = Generation(model, task.tracker.components(), budget, naive=naive).policy()
            bits = torch.cat([exact_bits(model, rows, order, policy) for rows, order in batches])
            costs.append(bits / task.space.dims)
        gain = costs[0] - costs[1]
        figures = f"{gain.mean():.4f} +- {gain.std() / len(gain) ** 0.5:.4f}"
        print(f"| {budget} | {costs[0].mean():.3f} | {costs[1].mean():.3f} | {figures} |")


def upscaling(root: Path, examples: int) -> None:
    rows = []
    for name, overrides in (("Order-agnostic", _PLAIN), ("Upscaling", ())):
        with tempfile.TemporaryDirectory() as scratch:
            start = time.perf_counter()
            train(load_config(_CONFIG, [f"data.root={root}", *overrides]), Path(scratch))
            cells = [name, f"{time.perf_counter() - start:.0f}"]
            run = RunChoice(scratch).open()
            for budget in (None, 48 // run.ardm.model.process.stages):
                found = evaluate_run(run, Request(limit=examples, budget=budget))
                cells.append("{bpd:.2f} +- {bpd_stderr:.2f}".format(**found.figures))
            rows.append(f"| {' | '.join(cells)} |")
    print("| Model | Training, s | Bound | With 48 calls in all |\n|---|---|---|---|")
    print(*rows, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claim", choices=("policies", "upscaling"))
    parser.add_argument("path", type=Path)
    parser.add_argument("--examples", type=int, default=100, help="from the test split")
    args = parser.parse_args()
    (policies if args.claim == "policies" else upscaling)(args.path, args.examples)


if __name__ == "__main__":
    main()
