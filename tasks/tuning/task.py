"""PPO as a task of the training loop. An epoch plays episodes, and then learns from them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from losses.ppo import PpoObjective, with_targets
from models.networks.policy import PolicyNetwork
from tasks.tuning.episodes import make_environment, play
from tasks.tuning.settings import TuningConfig
from utils.randomness import derive_seed, generator
from utils.training.distributed import World
from utils.training.loader import to_device
from utils.training.task import Batch, Batches, Ratio, Task, collate
from utils.training.totals import standard_error
from utils.tuning.environment import TuningEnvironment
from utils.tuning.steering import Policy

_KL_TOLERANCE = 1.5


class TuningTask(Task):
    """An example is an episode. Evaluation plays seeds that training never draws."""

    config: TuningConfig
    model: PolicyNetwork
    makes_its_data = True

    def __init__(
        self, config: TuningConfig, stored_data: dict[str, Any] | None, folder: Path
    ) -> None:
        self.config, self._folder = config, folder
        self.model = PolicyNetwork(config.model, config.interface)
        self.objective = PpoObjective(self.model, config.ppo)
        self._played = config.ppo.episodes or config.train.batch_size
        self._episodes: Batch = {}
        self._optimizer_steps = 0

    @property
    def _device(self) -> torch.device:
        return self.model.value.weight.device

    @cached_property
    def environment(self) -> TuningEnvironment:
        return make_environment(self.config, self._folder, self._device)

    @cached_property
    def _description(self) -> dict[str, Any]:
        """Starting an episode also shows at once if a metric or a control does not exist."""
        self.environment.reset(seed=0)
        self.environment.close()
        assert self.environment.trainer
        return self.environment.trainer.task.describe_data()

    def describe_data(self) -> dict[str, Any]:
        return self._description

    def count(self, split: str) -> int:
        return self.config.evaluation.episodes

    def steps_per_epoch(self, batch_size: int) -> int:
        return self.config.ppo.updates

    def training_data(self) -> str:
        return f"{self._played} new episodes every {self.config.ppo.updates} steps"

    def begin_step(self, t: int, world: World) -> bool:
        config = self.config
        epoch, update = divmod(t, config.ppo.updates)
        if update and self._episodes:
            with torch.no_grad():
                total, count = self.objective(to_device(self._episodes, self._device)).metrics["kl"]
            return bool(total / count <= _KL_TOLERANCE * config.ppo.target_kl)
        seeds = (derive_seed(config.seed, "episode", epoch, n) for n in world.share(self._played))
        own = [play(self.environment, self.model.advise, seed).rows for seed in seeds]
        played = collate([rows for part in world.gather(own) for rows in part])
        episodes = with_targets(self.model, to_device(played, self._device), config.ppo)
        self._episodes = to_device(episodes, torch.device("cpu"))
        return True

    def _batch(self, step: int, positions: range) -> Batch:
        config = self.config
        if not self._episodes:  # The loop sizes its micro-batches before any is played.
            shape = (len(positions), config.environment.actions)
            blank = {
                "observations": torch.zeros(*shape, config.interface.columns),
                "actions": torch.zeros(*shape, len(config.interface.controls), dtype=torch.int64),
                "rewards": torch.zeros(shape),
                "real": torch.ones(shape, dtype=torch.bool),
            }
            return with_targets(self.model, to_device(blank, self._device), config.ppo)
        order = generator(config.seed, "episodes", step).permutation(len(self._episodes["real"]))
        chosen = torch.from_numpy(order.take(positions, mode="wrap"))
        return {name: tensor[chosen] for name, tensor in self._episodes.items()}

    def batches(self) -> Batches:
        return self._batch

    def as_of(self, step: int, batch: Batch, number: int) -> Batch:
        return self._batch(number, range(len(batch["real"])))

    def observe(self, records: dict[str, list[Any]]) -> None:
        self._optimizer_steps += 1

    def evaluation_batches(self, split: str, indices: Sequence[int], size: int) -> Iterator[Batch]:
        """The start values are spread evenly over their range."""
        for index in indices:
            seed = derive_seed(self.config.seed, "evaluation", split, index)
            offset = (2 * index + 1) / self.count(split) - 1
            yield {"seed": torch.tensor([seed]), "offset": torch.tensor([offset])}

    def contestants(self, model: PolicyNetwork) -> dict[str, Policy]:
        """The policy, and its baselines."""
        interface = self.config.interface
        even = np.zeros((len(interface.controls), len(interface.multipliers)))
        policies: dict[str, Policy] = {"policy": model.advise, "random": lambda rows: even}
        if 1 in interface.multipliers:
            still = np.where(np.equal(interface.multipliers, 1), even, -np.inf)
            policies["constant"] = lambda rows: still
        return policies

    def score(self, model: nn.Module, batch: Batch) -> dict[str, Ratio]:
        """All start from the same weights and values, and see the same data."""
        assert isinstance(model, PolicyNetwork)
        policies = self.contestants(model)
        seed, offset = int(batch["seed"]), float(batch["offset"])
        with torch.enable_grad():  # Episodes train.
            scores = {k: play(self.environment, p, seed, offset).score for k, p in policies.items()}
        sign = self.config.environment.sign
        for baseline in list(policies)[1:]:
            scores[f"gain_over_{baseline}"] = sign * (scores["policy"] - scores[baseline])
        scores |= {f"{name}_square": score * score for name, score in scores.items()}
        return {
            name: (torch.tensor(score, dtype=torch.float64), 1) for name, score in scores.items()
        }

    def summarise(self, means: dict[str, float], examples: int) -> dict[str, float]:
        figures: dict[str, float] = {}
        for name in (name for name in means if not name.endswith("_square")):
            error = standard_error(means[name], means[f"{name}_square"], examples)
            figures |= {name: means[name], f"{name}_stderr": error}
        return figures

    def state_dict(self) -> dict[str, Any]:
        return {"episodes": self._episodes, "optimizer_steps": self._optimizer_steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._episodes, self._optimizer_steps = state["episodes"], state["optimizer_steps"]
