"""A regression task with BatchNorm, dropout and faults on demand, to test the loop alone.

Real processes load this file with `--plugin`.
"""

import math
import os
import signal
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from data.samplers import EpochSampler, class_weights
from tasks.registry import TASKS, Entry
from utils.training.settings import RunConfig
from utils.training.task import Outcome, Task

COUNT = 200
INPUTS = torch.from_numpy(np.random.default_rng(0).normal(size=(COUNT, 4))).float()
LABELS = (np.arange(COUNT) % 20 == 0).astype(np.int64)  # 95 to 5


class ToyConfig(RunConfig):
    stochastic: bool = True
    validation: int = 11
    bad_steps: tuple[int, ...] = ()


class ToyBatches:
    def __init__(self, config):
        self.config = config
        weights = class_weights(LABELS) if config.data.balanced else None
        self.sampler = EpochSampler(COUNT, config.seed, weights)

    def __call__(self, step, positions):
        index = torch.tensor(
            [self.sampler[step * self.config.train.batch_size + p] for p in positions]
        )
        x = INPUTS[index] * (math.nan if step in self.config.bad_steps else 1)
        return {"x": x, "index": index, "step": torch.full_like(index, step)}


class ToyObjective(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, batch):
        # Examples count unequally, as tokens do, so a mean of means would be wrong.
        weight = 1.0 + batch["index"] % 3
        error = (self.model(batch["x"])[:, 0] - batch["x"].sum(dim=1)).square()
        time.sleep(float(os.environ.get("TOY_PAUSE", 0)))
        if str(int(batch["step"][0])) == os.environ.get("TOY_FAIL_AT"):
            marker = os.environ.get("TOY_KILL_ONCE")
            if marker is None:
                raise RuntimeError("the toy broke")
            if os.environ["RANK"] == "1" and not Path(marker).exists():
                Path(marker).touch()
                os.kill(os.getpid(), signal.SIGKILL)
        records = {
            "index": batch["index"],
            "rank": torch.full_like(weight, int(os.environ.get("RANK", 0))),
        }
        return Outcome(((weight * error).sum(), weight.sum()), records=records)


class ToyTask(Task):
    def __init__(self, config, stored_data=None):
        self.config, self.seen, self.ranks = config, [], []
        noise = [nn.BatchNorm1d(8), nn.Dropout(0.2)] if config.stochastic else []
        self.model = nn.Sequential(nn.Linear(4, 8), *noise, nn.Tanh(), nn.Linear(8, 1))
        self.objective = ToyObjective(self.model)

    def describe_data(self):
        return {"examples": COUNT}

    def count(self, split):
        return COUNT if split == "train" else self.config.validation

    def batches(self):
        return ToyBatches(self.config)

    def evaluation_batches(self, split, indices, size):
        for start in range(0, len(indices), size):
            yield {"index": torch.tensor(indices[start : start + size])}

    def score(self, model, batch):
        index = batch["index"]
        x = INPUTS.to(index.device)[index]
        error = (model(x)[:, 0] - x.sum(dim=1)).square().sum()
        return {
            "loss": (error, len(x)),
            "first_three": ((index < 3).sum(), len(x)),
            "mean_index": (index.sum(), len(x)),
        }

    def observe(self, records):
        self.seen += records["index"]
        self.ranks += records["rank"]

    def state_dict(self):
        return {"seen": self.seen, "ranks": self.ranks}

    def load_state_dict(self, state):
        self.seen, self.ranks = list(state["seen"]), list(state["ranks"])


TASKS["toy"] = Entry(ToyConfig, ToyTask)
