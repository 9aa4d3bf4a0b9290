"""The settings that a schedule may move during a run, and how each reaches its place."""

from collections.abc import Mapping
from typing import Literal, get_args

import torch
from torch import nn

from utils.errors import UserError

Name = Literal["learning_rate", "weight_decay_rate", "momentum", "dropout"]
NAMES: tuple[str, ...] = get_args(Name)


class Knobs:
    def __init__(self, optimizer: torch.optim.Optimizer, model: nn.Module) -> None:
        self._optimizer = optimizer
        self._dropouts = [m for m in model.modules() if isinstance(m, nn.Dropout)]

    def set(self, controls: Mapping[str, float]) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = controls.get("learning_rate", group["lr"])
            group["weight_decay"] = controls.get("weight_decay_rate", group["weight_decay"])
            group["betas"] = (controls.get("momentum", group["betas"][0]), group["betas"][1])
        if "dropout" in controls:
            if not self._dropouts:
                raise UserError("This network has no dropout to control. Leave out that control.")
            for dropout in self._dropouts:
                dropout.p = controls["dropout"]

    def read(self) -> dict[str, float]:
        group = self._optimizer.param_groups[0]
        dropout = self._dropouts[0].p if self._dropouts else 0.0
        values = (group["lr"], group["weight_decay"], group["betas"][0], dropout)
        return dict(zip(NAMES, values, strict=True))
