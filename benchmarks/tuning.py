"""A learned schedule beside a constant rate, a random policy and a well-tuned cosine.

  python -m benchmarks.tuning runs/tune_lr

All meet the same unseen seeds. The cosine ignores the bad start: its peak is the best of a grid
on other seeds. Each final model is scored on the test split, which no policy has seen.
"""

import argparse
from pathlib import Path

import numpy as np

from tasks.run import RunChoice
from tasks.tuning.episodes import play, trainer_factory
from tasks.tuning.task import TuningTask
from utils.training.evaluation import evaluate
from utils.training.loop import Trainer
from utils.training.schedules import build_schedule
from utils.training.settings import ScheduleConfig

_PEAKS = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16)


def _accuracy(trainer: Trainer | None, split: str) -> float:
    assert trainer
    return evaluate(trainer.task, trainer.task.model, split, batch_size=256)["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    run = RunChoice(parser.parse_args().workdir, device="cpu").open()
    task = run.task
    assert isinstance(task, TuningTask)
    environment, settings = task.environment, task.config.environment
    make_trainer = trainer_factory(task.config, run.folder.path, task.model.value.weight.device)

    def cosine(peak: float, seed: int) -> Trainer:
        steps = settings.actions * settings.steps_per_action
        schedule = build_schedule(ScheduleConfig(name="cosine"), peak, steps)
        trainer = make_trainer(seed, lambda *_: schedule)
        trainer.reset(None)
        trainer.run()
        return trainer

    def tuning_score(peak: float) -> float:
        return sum(_accuracy(cosine(peak, seed), "validation") for seed in range(5))

    peak = max(_PEAKS, key=tuning_score)
    results: dict[str, list[float]] = {}
    for batch in task.evaluation_batches("test", range(task.count("test")), 1):
        for name, policy in task.contestants(task.model).items():
            play(environment, policy, int(batch["seed"]), float(batch["offset"]))
            results.setdefault(name, []).append(_accuracy(environment.trainer, "test"))
        assert environment.trainer
        trained = cosine(peak, environment.trainer.config.seed)
        results.setdefault(f"cosine from {peak}", []).append(_accuracy(trained, "test"))
    print("| Schedule | Test accuracy, % | The policy's gain |\n|---|---|---|")
    for name, scores in results.items():
        columns = (100 * np.array(scores), 100 * np.subtract(results["policy"], scores))
        cells = (f"{c.mean():.1f} +- {c.std(ddof=1) / len(c) ** 0.5:.1f}" for c in columns)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
