"""A training run as a Gymnasium environment: an action moves the controls, and training goes on."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from utils.config import Positive, Section
from utils.errors import UserError
from utils.training.loop import Trainer
from utils.training.schedules import Steering
from utils.training.settings import Direction, RunConfig, sign_of_better
from utils.tuning.controls import Interface, Metric, require_metric

Observation = NDArray[np.float64]
MakeTrainer = Callable[[int, Steering], Trainer]  # From an episode's seed.


class EnvironmentConfig(Section):
    actions: Positive = 100  # In an episode.
    steps_per_action: Positive = 100
    eval_batches: Positive = 10
    reward: Metric = ("eval", "metrics/accuracy")  # Its change is the reward.
    reward_mode: Direction = "auto"
    keep_runs: bool = False  # Write each episode's checkpoints and logs.

    @property
    def sign(self) -> int:
        return sign_of_better(self.reward[1], self.reward_mode)

    def adapt(self, config: RunConfig) -> RunConfig:
        """The tuned config, as an episode runs it. One that diverges goes on to its end."""
        steps = self.actions * self.steps_per_action
        changes = {
            "steps": steps,
            "epochs": None,
            "eval_every": self.steps_per_action,
            "eval_examples": self.eval_batches * config.train.batch_size,
            "max_skipped": steps + 1,
            **dict.fromkeys(("log_every", "sample_every"), 0),
            **dict.fromkeys(("save", "summaries", "export"), self.keep_runs),
        }
        return config.model_copy(update={"train": config.train.model_copy(update=changes)})


class TuningEnvironment(gymnasium.Env[Observation, Any]):
    """`info["score"]` is the reward's metric. `options={"offset": x}` fixes the start values."""

    def __init__(
        self,
        make_trainer: MakeTrainer,
        interface: Interface,
        config: EnvironmentConfig,
        folder: Path | None = None,
    ) -> None:
        self._make_trainer, self.interface, self.config = make_trainer, interface, config
        self._folder = folder
        low, high = interface.range
        self.observation_space = gymnasium.spaces.Box(low, high, (interface.columns,), np.float64)
        choices = [len(interface.multipliers)] * len(interface.controls)
        self.action_space = gymnasium.spaces.MultiDiscrete(choices)
        self.trainer: Trainer | None = None
        self._values: dict[str, float] = {}

    def _new_folder(self) -> Path | None:
        """One above the highest number there. Making it claims it from the other processes."""
        while self._folder:
            names = (entry.name for entry in self._folder.glob("*"))
            number = max((int(name) for name in names if name.isdecimal()), default=-1) + 1
            try:
                (self._folder / str(number)).mkdir(parents=True)
            except FileExistsError:
                continue
            return self._folder / str(number)
        return None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """An offset of -1 starts a control `start_spread` times too low, and 1 as much too high."""
        super().reset(seed=seed)
        self.close()
        run_seed = int(self.np_random.integers(1 << 62))
        for control in self.interface.controls:
            offset = (options or {}).get("offset", self.np_random.uniform(-1, 1))
            self._values[control.name] = control.moved(control.start, control.start_spread**offset)
        self.trainer = self._make_trainer(run_seed, lambda *_: lambda t: dict(self._values))
        self.trainer.reset(self._new_folder())
        self.trainer.run(until=0)
        return self._observe(self.trainer)

    def _observe(self, trainer: Trainer) -> tuple[Observation, dict[str, Any]]:
        history = trainer.state.history
        require_metric(history, *self.config.reward)
        score = history.get(*self.config.reward)[-1][1]
        return self.interface.observe(history)[-1], {"score": score, **self._values}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        trainer = self.trainer
        if trainer is None or trainer.state.step >= trainer.total_steps:
            raise UserError("No episode is under way. Call reset first.")
        if not self.action_space.contains(np.asarray(action)):
            raise UserError(f"The action {action} is outside {self.action_space}.")
        self._values.update(self.interface.act(trainer.state.history, action))
        trainer.run(until=trainer.state.step + self.config.steps_per_action)
        observation, info = self._observe(trainer)
        before, after = trainer.state.history.values(*self.config.reward)[-2:]
        gain = self.config.sign * (after - before)
        done = trainer.state.step >= trainer.total_steps
        return observation, gain if math.isfinite(gain) else 0.0, done, False, info

    def close(self) -> None:
        if self.trainer:
            self.trainer.close()
