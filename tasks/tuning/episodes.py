"""Making the environment for a tuned config, and playing episodes in it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tasks.tuning.settings import TuningConfig
from utils.randomness import generator
from utils.training.loop import Trainer
from utils.training.run_folder import RunFolder
from utils.training.schedules import Steering
from utils.tuning.environment import TuningEnvironment
from utils.tuning.steering import Policy, sample_actions

_TUNED = "tuned"  # Where the tuned task keeps its files, such as a tokenizer.


def prepare(config: TuningConfig, run: RunFolder) -> None:
    from tasks.registry import prepare_run

    prepare_run(config.episode_config(), run.path / _TUNED)


def trainer_factory(
    config: TuningConfig, folder: Path, device: torch.device
) -> Callable[[int, Steering], Trainer]:
    """All its trainers share one task, so the data is read once. Use one at a time."""
    from tasks.registry import build_task

    settings = config.episode_config()
    task = build_task(settings, workdir=folder / _TUNED)

    def make_trainer(seed: int, steering: Steering) -> Trainer:
        task.config = settings.model_copy(update={"seed": seed})
        fresh = build_task(task.config, task.describe_data(), folder / _TUNED)
        task.model.load_state_dict(fresh.model.state_dict())
        task.load_state_dict(fresh.state_dict())
        return Trainer(task, task.config, device, steering=steering, embedded=True)

    return make_trainer


def make_environment(config: TuningConfig, folder: Path, device: torch.device) -> TuningEnvironment:
    episodes = folder / "episodes" if config.environment.keep_runs else None
    make_trainer = trainer_factory(config, folder, device)
    return TuningEnvironment(make_trainer, config.interface, config.environment, episodes)


@dataclass
class Episode:
    rows: dict[str, NDArray[Any]]  # As `losses.ppo` reads them.
    score: float  # The reward's metric at the end.


def play(
    environment: TuningEnvironment, policy: Policy, seed: int, offset: float | None = None
) -> Episode:
    options = None if offset is None else {"offset": offset}
    observation, info = environment.reset(seed=seed, options=options)
    rng, done = generator(seed, "actions"), False
    observations, actions, rewards = [], [], []
    while not done:
        observations.append(observation)
        actions.append(sample_actions(policy(np.stack(observations)), rng))
        observation, reward, done, _, info = environment.step(actions[-1])
        rewards.append(reward)
    environment.close()
    rows: dict[str, NDArray[Any]] = {
        "observations": np.array(observations, np.float32),
        "actions": np.array(actions, np.int64),
        "rewards": np.array(rewards, np.float32),
        "real": np.ones(len(rewards), bool),
    }
    return Episode(rows, info["score"])
